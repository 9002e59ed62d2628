"""Records what each pass gives. A case that says "unchanged" is left as it is."""

from .casefile import CASE_FILES, read_cases

for path in CASE_FILES:
    text = path.read_text()
    for case in reversed(read_cases(path)):
        if case.fires:
            start, end = case.text.span("gives")
            text = text[:start] + case.run(case.subject) + text[end:]
    path.write_text(text)
