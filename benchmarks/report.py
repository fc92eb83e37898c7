"""Results to the tables and the chart in docs/."""

import os
import platform
import re
from pathlib import Path

from benchmarks.targets import targets
from sandbox import ROOT, tools

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"
TITLES = {
    "small": "10 pods, 0.5 s to stop",
    "full": "110 pods, 1 s to stop",
    "budget": "6 replicas, maxUnavailable 1, 1 s to start, 0.5 s to stop",
}
SCENARIOS = {
    "spare": "A spare node",
    "late": "The next node 15 s late",
    "wave": "Three spot nodes at once",
}
TOOLS = {
    "drainer": ("drainer", "#1a7f37"),
    "kubectl": ("kubectl drain", "#6e7781"),
    "ansible": ("Ansible k8s_drain", "#afb8c1"),
}


def write(results: dict) -> str:
    def cell(got: dict) -> str:
        return (
            "gives up on a 429"
            if got.get("gave_up")
            else f"{got['seconds']:.1f} s, {got['requests']:.0f} requests"
        )

    times = [
        [title, *(cell(results[case][tool]) for tool in TOOLS), f"{results[case]['floor']} s"]
        for case, title in TITLES.items()
    ]
    goals = [[t.what, t.wanted, t.measured, "yes" if t.met else "**no**"] for t in targets(results)]
    text = "\n\n".join(
        [
            f"Kubernetes {tools.KUBERNETES}, all on {os.cpu_count()} {platform.machine()} cores.",
            outages := _outages(results["outages"]),
            _table(["Case", *(name for name, _ in TOOLS.values()), "Floor"], times),
            _table(["Case", "Target", "Measured", "Met"], goals),
        ]
    )
    _rewrite(PAGE, "figures", text)
    _rewrite(ROOT / "README.md", "headline", outages)
    CHART.write_text(_chart(results))
    return text


def _outages(results: dict) -> str:
    def cells(got: dict) -> list[str]:
        ours, theirs = got["drainer"], got["kubectl"]
        return [f"**{ours[kind]:.0f} s** ({theirs[kind]:.0f} s)" for kind in ours]

    rows = [
        [title, *cells(results[name]), f"**{results[name]['surge']['lone']:.0f} s**"]
        for name, title in SCENARIOS.items()
    ]
    headings = ["Time with no ready pod (kubectl's)", "Pair", "StatefulSet of 3", "Lone replica"]
    return _table([*headings, "Lone, `SURGE=all`"], rows)


def _rewrite(file: Path, name: str, text: str) -> None:
    between = rf"(?s)(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)"
    file.write_text(re.sub(between, lambda _: f"{text}\n", file.read_text()))


def _table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def _chart(results: dict) -> str:
    scale = 480 / max(results[case][tool]["seconds"] for case in TITLES for tool in TOOLS)
    parts, y = [], 8
    for case, title in TITLES.items():
        parts.append(f'<text x="12" y="{(y := y + 22)}" font-weight="bold">{title}</text>')
        for tool, (name, colour) in TOOLS.items():
            got, y = results[case][tool], y + 22
            width = 0 if got.get("gave_up") else round(got["seconds"] * scale)
            label = f"{got['seconds']:.1f} s" if width else "gives up on a 429"
            parts.append(
                f'<text x="12" y="{y}">{name}</text>'
                f'<rect x="140" y="{y - 13}" width="{width}" height="16" fill="{colour}"/>'
                f'<text x="{146 + width}" y="{y}">{label}</text>'
            )
        y += 10
    size = f'width="690" height="{y + 8}" font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
