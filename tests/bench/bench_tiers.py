"""Starting a job that does nothing, on each tier."""

import shutil
import subprocess
from pathlib import Path

from bench.measure import CHECKOUT, cost, report_time, scratch_store

TIERS = {"namespace": 21, "gvisor": 9, "vm": 3}


def make_image(folder: Path) -> str:
    """Of one static program, which is `true` by that name."""
    image = f"{folder}/layout:bench"
    for step in (
        ["init", "--layout", f"{folder}/layout"],
        ["new", "--image", image],
        ["insert", "--image", image, str(shutil.which("busybox")), "/bin/true"],
    ):
        subprocess.run(["umoci", *step], check=True)
    return f"oci:{image}"


def main() -> None:
    with scratch_store() as folder:
        image = ("--image", make_image(folder))
        [kernel] = CHECKOUT.glob("build/kernel/boot/vmlinuz-*")
        report_time("no sandbox", cost("run", "--", "true", runs=21))
        report_time("unpacking an image of 2 MiB", cost("run", *image, "--", "true", runs=1))
        for tier, runs in TIERS.items():
            for what, options in ((tier, ()), (f"{tier}, in a cached image", image)):
                machine = ("--kernel", str(kernel), "--trace", "none") if tier == "vm" else ()
                arguments = ("run", "--isolation", tier, *machine, *options, "--", "true")
                report_time(what, cost(*arguments, runs=runs))
