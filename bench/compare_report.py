"""The comparison's results, and their three forms: JSON, Markdown tables and a plot."""

import json
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path

FORMAT_VERSION = 1


@dataclass
class Entry:
    program: str
    rows: int  # That it was run on.
    iterations: int  # Likewise.
    seconds: float  # For the race's rows and iterations.
    peak_bytes: int
    held_out: float | None  # None where the rows are too few to mean anything.


@dataclass
class Race:
    title: str
    rows: int
    iterations: int
    quality: str
    host: str
    entries: list[Entry] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)

    def enter(self, entry: Entry) -> None:
        """Of a program's rounds on the same rows, the fastest is kept."""
        for index, other in enumerate(self.entries):
            if (other.program, other.rows) == (entry.program, entry.rows):
                self.entries[index] = min(other, entry, key=lambda one: one.seconds)
                return
        self.entries.append(entry)

    def best(self, *programs: str) -> Entry:
        """mixtide's figure is that on all rows; a peer's is its fastest on any."""
        entries = [one for one in self.entries if one.program in programs]
        if programs[0].startswith("mixtide"):
            return max(entries, key=lambda one: one.rows)
        return min(entries, key=lambda one: one.seconds)

    def is_scaled(self, entry: Entry) -> bool:
        return entry.rows < self.rows or entry.iterations < self.iterations

    def rate(self, entry: Entry) -> float:
        return self.rows * self.iterations / entry.seconds

    def markdown(self) -> str:
        header = ["Program", "Run on", "Seconds", "Thousand rows/s", "Peak MiB", self.quality]
        lines = [f"### {self.title}", "", f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
        for entry in self.entries:
            cells = [
                entry.program,
                f"{entry.rows:,} rows × {entry.iterations}",
                figure(entry.seconds) + (" (scaled)" if self.is_scaled(entry) else ""),
                figure(self.rate(entry) / 1e3),
                f"{entry.peak_bytes / 2**20:,.0f}",
                "" if entry.held_out is None else f"{entry.held_out:.4f}",
            ]
            lines.append(f"| {' | '.join(cells)} |")
        lines += ["", *(f"- {finding}" for finding in self.findings)]
        if any(map(self.is_scaled, self.entries)):
            lines.append(
                "- A scaled time is in proportion to rows and iterations. Memory and quality are as run."
            )
        return "\n".join(lines) + "\n"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def plot(races: list[Race]) -> str:
    """A bar for each program's rate, on a linear scale for each race."""
    width, left, longest, line = 760, 230, 440, 20
    shapes, y = [], 0
    for race in races:
        y += line + 12
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(race.title)}</text>')
        entries = [race.best(program) for program in dict.fromkeys(one.program for one in race.entries)]
        fastest = max(map(race.rate, entries))
        for entry in sorted(entries, key=lambda one: one.seconds):
            y += line
            length = max(longest * race.rate(entry) / fastest, 1)
            colour = "#0b6fb8" if entry.program.startswith("mixtide") else "#9aa3ab"
            label = figure(race.rate(entry) / 1e3) + (" *" if race.is_scaled(entry) else "")
            shapes += [
                f'<text x="{left - 8}" y="{y}" text-anchor="end">{escape(entry.program)}</text>',
                f'<rect x="{left}" y="{y - 12}" width="{length:.1f}" height="15" fill="{colour}"/>',
                f'<text x="{left + length + 6:.1f}" y="{y}">{label}</text>',
            ]
    y += line + 12
    legend = "Thousand rows/s on one core; longer is faster. * Timed on fewer rows or iterations."
    shapes.append(f'<text x="12" y="{y}" fill="#555">{legend}</text>')
    size = f'width="{width}" height="{y + 14}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def load(folder: Path) -> dict[str, Race]:
    """The races that earlier runs left there."""
    path = folder / "comparison.json"
    stored = json.loads(path.read_text()) if path.exists() else {}
    if stored.get("format_version") != FORMAT_VERSION:
        return {}
    return {
        name: Race(**race | {"entries": [Entry(**entry) for entry in race["entries"]]})
        for name, race in stored["races"].items()
    }


def write(folder: Path, races: dict[str, Race]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    stored = {"format_version": FORMAT_VERSION, "races": {name: asdict(race) for name, race in races.items()}}
    (folder / "comparison.json").write_text(json.dumps(stored, indent=1) + "\n")
    hosts = [f"{host}.\n" for host in dict.fromkeys(race.host for race in races.values())]
    (folder / "comparison.md").write_text("\n".join([*hosts, *(race.markdown() for race in races.values())]))
    (folder / "comparison.svg").write_text(plot(list(races.values())))
