"""The benchmark's figures as Markdown tables and as a chart."""

import math
import statistics

# For each workload, its figures by name.
Figures = dict[str, dict[str, float]]
Table = list[list[str]]

PEER_NAMES = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "inductor": "torch.compile",
    "jax": "JAX",
    "numba": "Numba",
    "rust": "Rust",
}


def section(title: str, rows: Table) -> None:
    lines = [rows[0], ["---"] + ["---:"] * (len(rows[0]) - 1), *rows[1:]]
    print(
        f"\n## {title}\n\n" + "\n".join("| " + " | ".join(line) + " |" for line in lines),
        flush=True,
    )


def digits(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    return (
        "" if value is None else f"{value:.{max(0, 2 - math.floor(math.log10(abs(value) or 1)))}f}"
    )


def ratios(ours: Figures, theirs: Figures) -> dict[str, float]:
    return {name: min(times.values()) / ours[name]["ms"] for name, times in theirs.items()}


def mean_ratio(ours: Figures, theirs: Figures) -> float:
    return statistics.geometric_mean(
        ratio for name, ratio in ratios(ours, theirs).items() if name != "tiny"
    )


def against_peers(ours: Figures, theirs: Figures) -> Table:
    has_baselines = all("ndarray" in own for own in ours.values())
    names = {
        peer: name
        for peer, name in PEER_NAMES.items()
        if any(peer in own for own in theirs.values())
    }
    header = ["Workload", "Ratio", "indicial", *names.values()]
    rows = [header + ["ndarray", "faer", "Of the limit", "Scratch, MB"] * has_baselines]
    for name, ratio in ratios(ours, theirs).items():
        own = ours[name]
        row = [
            f"`{name}`",
            f"**{ratio:.2f}**",
            digits(own["ms"]),
            *(digits(theirs[name].get(peer)) for peer in names),
        ]
        if has_baselines:
            limit = "arithmetic" if "arithmetic" in own else "bandwidth"
            row += [
                digits(own["ndarray"]),
                digits(own.get("faer")),
                f"{own[limit] / own['ms']:.0%} {limit}",
                f"{own['scratch'] / 1e6:.1f}",
            ]
        rows.append(row)
    rows.append(
        [
            "geometric mean" + ", without `tiny`" * ("tiny" in ours),
            f"**{mean_ratio(ours, theirs):.2f}**",
            *[""] * (len(rows[0]) - 2),
        ]
    )
    return rows


def relative_rates(plain: Figures, others: dict[str, Figures]) -> Table:
    def rate(figures: Figures, name: str) -> float:
        return figures[name]["work"] / figures[name]["ms"]

    return [["Workload", *others]] + [
        [
            f"`{name}`",
            *(f"{rate(other, name) / rate(plain, name):.2f}" for other in others.values()),
        ]
        for name in plain
    ]


def both_ways(ours: Figures) -> Table:
    return [["Workload", "Forward", "With gradients", "Times the forward"]] + [
        [
            f"`{name}`",
            digits(times["forward"]),
            digits(times["both"]),
            f"**{times['both'] / times['forward']:.2f}**",
        ]
        for name, times in ours.items()
    ]


def scenarios(ours: Figures, theirs: Figures) -> Table:
    """`theirs` has each peer's figures, under the keys of ours."""
    rows = [["Scenario", "indicial", "Best peer", "Ratio"]]
    for name, figures in ours.items():
        for key, value in figures.items():
            best = min(
                ((times[key], peer) for peer, times in theirs.items() if key in times), default=None
            )
            rivalry = (
                [f"{digits(best[0])} ({best[1]})", f"{best[0] / value:.2f}"] if best else ["", ""]
            )
            rows.append([f"{name}: {key}", digits(value), *rivalry])
    return rows


def chart(ours: Figures, theirs: Figures, threads: int) -> str:
    """Bars on a logarithmic axis, from the line at which we are level with the best peer."""
    level, per_doubling, top, pitch = 250, 110, 64, 18
    bars = sorted(ratios(ours, theirs).items(), key=lambda bar: -bar[1])
    bottom = top + pitch * len(bars)
    title = f"Speed over the fastest of NumPy, PyTorch, torch.compile and JAX, on {threads} threads"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {bottom + 12}" font-family="sans-serif" font-size="12" role="img">',
        f'<title>{title}</title><rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="24" font-size="15" font-weight="bold">{title}</text>',
    ]
    for doublings in range(-1, 4):
        x, colour = level + per_doubling * doublings, "#ddd" if doublings else "#333"
        parts.append(f'<path d="M{x} {top - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(
            f'<text x="{x}" y="{top - 12}" text-anchor="middle" fill="#555">{2.0**doublings:g}x</text>'
        )
    for row, (name, ratio) in enumerate(bars):
        y, length = top + pitch * row, per_doubling * math.log2(ratio)
        colour = "#2166ac" if ratio >= 1 else "#d6604d"
        parts.append(f'<text x="12" y="{y + 11}">{name}</text>')
        parts.append(
            f'<rect x="{level + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="13" fill="{colour}"/>'
        )
        parts.append(f'<text x="{level + max(length, 0) + 5:.0f}" y="{y + 11}">{ratio:.2f}</text>')
    return "\n".join([*parts, "</svg>\n"])
