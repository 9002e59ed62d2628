"""Turn SQL files into C strings: queries/list_tables.sql becomes list_tables_sql."""

import sys
from pathlib import Path


def main(source: Path, header: Path, files: list[Path]) -> None:
    definitions = [f'#include "{header.name}"\n']
    declarations = []
    for file in files:
        name = f"{file.stem}_sql"
        codes = ",".join(map(str, file.read_text(encoding="ascii").encode()))
        definitions.append(f"const char {name}[] = {{{codes},0}};\n")
        declarations.append(f"extern const char {name}[];\n")
    source.write_text("".join(definitions))
    header.write_text("".join(declarations))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])
