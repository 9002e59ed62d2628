"""The man page and the completions, which the build makes from --help."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import PROGRAM, run_program, wait_until

MADE = PROGRAM.parent / "packaging"
COMMANDS = ["advise", "install", "sql", "status", "uninstall"]

# Each shell completes a line, and then prints it instead of running it.
SHELLS = {
    "bash": (["bash", "--norc", "-i"],
             f". /usr/share/bash-completion/bash_completion; . '{MADE}/freshet.bash'"),
    "zsh": (["zsh", "--no-rcs", "-i"],
            f"bindkey -e; fpath+=('{MADE}'); autoload compinit; compinit -u -D"),
}


def flags():
    return set(re.findall(r"^  (--[a-z-]+)", run_program("--help").stdout, re.MULTILINE))


def test_man_page_is_well_formed_and_has_every_flag_and_command():
    page = subprocess.run(["mandoc", "-Tascii", "-Wwarning", MADE / "freshet.1"], text=True,
                          capture_output=True)
    assert (page.returncode, page.stderr) == (0, "")
    text = re.sub(".\b", "", page.stdout)
    commands, options = re.search("COMMANDS\n(.*)OPTIONS\n(.*)SIGNALS\n", text, re.DOTALL).groups()
    assert sorted(re.findall(r"^ {5,7}([a-z]+)\b", commands, re.MULTILINE)) == COMMANDS
    assert set(re.findall(r"^ {5,7}(--[a-z-]+)", options, re.MULTILINE)) == flags()
    assert "The default is 127.0.0.1:7432." in " ".join(options.split())


@pytest.fixture(params=SHELLS)
def complete(request, tmp_path):
    """complete(text): the arguments after typing `freshet text` and Tab in a real shell."""
    command, set_up = SHELLS[request.param]
    terminal, other_end = pty.openpty()
    shell = subprocess.Popen(["setsid", "--ctty", *command], cwd=tmp_path, stdin=other_end,
                             stdout=other_end, stderr=other_end,
                             env={"PATH": os.environ["PATH"], "HOME": tmp_path, "TERM": "dumb"})

    def enter(line):
        os.write(terminal, f"{line}\n".encode())
        shown = bytearray()

        def printed():
            if select.select([terminal], [], [], 0)[0]:
                shown.extend(os.read(terminal, 65536))
            return re.search(rb"<<(.*)>>.*ready>", shown, re.DOTALL)
        return wait_until(printed, what=f"the shell to run {line!r}")[1].decode()

    enter(set_up + r"""; PS1='ready>'; freshet() { printf '\74\74%s\76\76\n' "$*"; }; freshet""")
    yield lambda text: enter(f"freshet {text}\t")
    shell.kill()
    shell.wait()
    os.close(terminal)
    os.close(other_end)


def test_completion(complete, tmp_path):
    (tmp_path / "settings.ini").touch()
    for typed, completed in [
        ("--capture pr", "--capture proxy"), ("--client-tls=req", "--client-tls=require"),
        ("--config set", "--config settings.ini"), ("--workers 2 adv", "--workers 2 advise"),
        ("status --wat", "status --watch"), ("--wat", "--wat"), ("status unin", "status unin"),
        ("--upstream sta", "--upstream sta"), *((command[:-1], command) for command in COMMANDS),
    ]:
        assert complete(typed) == completed
    for flag in flags() - {"--watch"}:
        assert complete(f"install {flag[:-1]}").rstrip("=") == f"install {flag}"
