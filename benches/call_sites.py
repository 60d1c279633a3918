"""Time the compilation of 200 call sites: ten copies of `call_sites.txt`, each with its own dims.

Seven in twenty call formulas.
"""

import shutil
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CRATE = HERE.parent / "target" / "call-sites"
MANIFEST = """[package]
name = "call-sites"
edition = "2024"
[workspace]
[dependencies]
indicial.path = "../../runtime"
ndarray = { version = "0.17", default-features = false }
"""
IMPORTS = "use std::hint::black_box; use indicial::*; use ndarray::{Array2, Array3, Array4};"


def module(number: int) -> str:
    heads = number + 2
    dims = f"Batch; pub Seq; pub Heads = {heads}; pub Head = 64; pub Model = {64 * heads}; pub Ffn = {256 * heads}"
    sites = (HERE / "call_sites.txt").read_text()
    return f"pub mod m{number} {{ {IMPORTS}\ndims! {{ pub {dims}; }}\n{sites}}}\n"


def seconds(*command: str) -> float:
    """The time for that crate alone: an empty one is built first, for the dependencies."""
    (CRATE / "src").mkdir(parents=True, exist_ok=True)
    (CRATE / "Cargo.toml").write_text(MANIFEST)
    shutil.copy(HERE.parent / "Cargo.lock", CRATE)
    for source in ("", "".join(module(number) for number in range(10))):
        (CRATE / "src" / "lib.rs").write_text(source)
        start = time.perf_counter()
        subprocess.run(["cargo", *command, "--quiet"], cwd=CRATE, check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(f"cargo check: {seconds('check'):.1f} s")
    print(f"cargo build --release: {seconds('build', '--release'):.1f} s")
