"""One table, saved in the ways that people and spreadsheets save it."""

import csv
import gzip
import io
import unicodedata


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


VARIANTS = {
    "clean": lambda rows: as_csv(rows),
    "semicolons": lambda rows: as_csv(rows, delimiter=";"),
    "tabs": lambda rows: as_csv(rows, delimiter="\t"),
    "pipes": lambda rows: as_csv(rows, delimiter="|"),
    "all quoted": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL),
    "spaces": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "sep line": lambda rows: "sep=;\n" + as_csv(rows, delimiter=";"),
    "crlf": lambda rows: as_csv(rows).replace("\n", "\r\n"),
    "cr": lambda rows: as_csv(rows).replace("\n", "\r"),
    "no last line end": lambda rows: as_csv(rows).rstrip("\n"),
    "byte-order mark": lambda rows: as_csv(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: as_csv(rows, delimiter="\t").encode("utf-16"),
    "windows-1252": lambda rows: as_csv(rows).encode("cp1252"),
    "split accents": lambda rows: unicodedata.normalize("NFD", as_csv(rows)),
    "gzip": lambda rows: gzip.compress(as_csv(rows).encode()),
    "header case": lambda rows: as_csv([[f"{rows[0][0].upper()} ", *rows[0][1:]], *rows[1:]]),
    "column order": lambda rows: as_csv([[*row[1:], row[0]] for row in rows]),
    "blank rows": lambda rows: as_csv([[], rows[0], ["  "], *rows[1:], [""] * 3, []]),
    "title rows": lambda rows: as_csv([["Each user, item and post"], ["User", "Ana"], [], *rows]),
    "last separator": lambda rows: as_csv([[*row, ""] for row in rows]),
    "row numbers": lambda rows: as_csv([[at or "", *row] for at, row in enumerate(rows)]),
    "joined files": lambda rows: as_csv([*rows[:2], rows[0], *rows[2:]]),
}


def save(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
