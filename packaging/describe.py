"""Fills the man page or a shell's completion with the commands and flags of `freshet --help`.

    describe.py PROGRAM TEMPLATE OUTPUT
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ENTRY = re.compile(r"^  (\S+) ?(.*?)(?:  \(default (.*)\))?\n {8}(.*)$", re.MULTILINE)


class Entry(NamedTuple):
    """A command or a flag."""

    name: str
    form: str  # what follows it
    default: str
    help: str

    @property
    def command(self) -> str:
        """The only command that takes this flag, or nothing."""
        match = re.match(r"with (\w+): ", self.help)
        return match[1] if match else ""

    @property
    def choices(self) -> str:
        return self.form.replace("|", " ") if "|" in self.form else ""


def roff(text: str) -> str:
    return text.replace("\\", r"\e").replace("-", r"\-")


def man_entry(entry: Entry) -> str:
    form = entry.form and rf" \fI{roff(entry.form)}\fR"
    default = entry.default and f"\nThe default is {roff(entry.default)}."
    sentence = roff(entry.help[0].upper() + entry.help[1:])
    return f".TP\n\\fB{roff(entry.name)}\\fR{form}\n{sentence}.{default}"


def bash_value(flag: Entry) -> str:
    action = "_filedir; " if flag.form == "FILE" else ""
    if flag.choices:
        action = f"_freshet_offer '{flag.choices}'; "
    return f"        {flag.name}) {action}return ;;"


def zsh_quote(text: str) -> str:
    return re.sub(r"[][:]", r"\\\g<0>", text).replace("'", r"'\''")


def zsh_flag(flag: Entry) -> str:
    if not flag.form:
        return f"'{flag.name}[{zsh_quote(flag.help)}]'"
    action = "_files" if flag.form == "FILE" else f"({flag.choices})" if flag.choices else " "
    return f"'{flag.name}=[{zsh_quote(flag.help)}]:{zsh_quote(flag.form)}:{action}'"


def parts(version: str, entries: list[Entry]) -> dict[str, list[str]]:
    """The lines that replace each @name@ of a template."""
    commands = [entry for entry in entries if not entry.name.startswith("--")]
    flags = [entry for entry in entries if entry.name.startswith("--")]
    common = [flag for flag in flags if not flag.command]
    own = {command.name: [flag for flag in flags if flag.command == command.name]
           for command in commands}
    return {
        "version": [version],
        "man_commands": [man_entry(command) for command in commands],
        "man_flags": [man_entry(flag) for flag in flags],
        "bash_commands": [" ".join(own)],
        "bash_flags": [" ".join(flag.name for flag in common)],
        "bash_values": [bash_value(flag) for flag in flags if flag.form],
        "bash_own_flags": [
            f"            {name}) commands='' own='{' '.join(flag.name for flag in taken)}' ;;"
            for name, taken in own.items()],
        "zsh_commands": [f"    '{command.name}:{zsh_quote(command.help)}'" for command in commands],
        "zsh_flags": [f"    {zsh_flag(flag)}" for flag in common],
        "zsh_own_flags": [f"(( $words[(I){name}] )) && flags+=({' '.join(map(zsh_flag, taken))})"
                          for name, taken in own.items() if taken],
    }


def main(program: Path, template: Path, output: Path) -> None:
    version = subprocess.check_output([program, "--version"], text=True).strip()
    usage = subprocess.check_output([program, "--help"], text=True)
    filled = parts(version, [Entry(*fields) for fields in ENTRY.findall(usage)])
    output.write_text(re.sub(r"@(\w+)@", lambda name: "\n".join(filled[name[1]]),
                             template.read_text()))


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
