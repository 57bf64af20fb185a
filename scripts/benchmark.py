"""Time faultsim beside JAX, PyTorchFI, MRFI and scikit-learn. docs/performance.md gives the method."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import faultsim as fs
from bench import calls, contests, machine, page, processes, workloads
from bench.timing import CAN_PIN, CLOCKS, Stopwatch, on_cores
from bench.workloads import ANALYZE, INDEX, INJECT, Workload
from faultsim.running.options import usable_cores

CHART = page.DOCS / "speed.png"
_CHARTED = ("inject", "analyze", "index")


@dataclass
class Benchmark:
    cores: Sequence[int]
    stopwatch: Stopwatch
    only: Sequence[str]
    own: Workload | None
    decision: str
    results: dict[str, contests.ByCores] = field(default_factory=dict)

    @cached_property
    def peak(self) -> float:
        return on_cores(self.cores[0], machine.peak, self.stopwatch)

    def describe_machine(self) -> str:
        return (
            f"- Processor: {machine.description()}\n"
            f"- One core's peak: {page.number(self.peak)} float32 multiply-adds a second\n"
            f"- Versions: {machine.versions()}"
        )

    def _wanted(self, *names: str) -> bool:
        return all(any(part in name for name in names) for part in self.only)

    def beside_jax(self, section: str) -> str:
        jobs = {"inject": INJECT, "analyze": ANALYZE, "index": INDEX}.get(section, INJECT + ANALYZE + INDEX)
        if section == "model" and self.own:
            chosen = [self.own]
        else:
            chosen = workloads.other_shapes() if section == "shapes" else list(workloads.standard().values())
        entries = [(each, job) for job in jobs for each in chosen if job in each.jobs and self._wanted(each.name, job)]
        self.results[section] = {cores: on_cores(cores, contests.hold, entries, self.stopwatch) for cores in self.cores}
        return contests.table(self.results[section], self.peak)

    def beside_injectors(self) -> str:
        names = filter(self._wanted, ("2-8-8-2", "5-50x6-5", "784-256-256-10"))
        tables = on_cores(self.cores[0], _injectors, [workloads.standard()[name] for name in names], self.stopwatch)
        return f"On {machine.cores_in_words(self.cores[0])}:\n\n{tables}"

    def every_bit(self) -> str:
        workload, cores = self.own or workloads.standard()["5-50x6-5"], self.cores[-1]
        return on_cores(cores, calls.every_bit, workload, self.decision, cores, self.stopwatch)

    def draw(self, path: Path) -> None:
        from bench import charts

        shown = [each for section in _CHARTED for each in self.results[section][self.cores[0]]]
        title = f"faultsim against JAX on {machine.cores_in_words(self.cores[0])} of {machine.processor()}"
        charts.save(charts.speed(shown, title), path)


def _injectors(chosen: Sequence[Workload], stopwatch: Stopwatch) -> str:
    from bench.injectors import compare

    return compare(chosen, stopwatch)


class Section(NamedTuple):
    about: str
    run: Callable[[Benchmark], str]
    needs: tuple[str, ...] = ()


def _beside_jax(section: str, about: str) -> dict[str, Section]:
    return {section: Section(f"{about}, beside JAX", partial(Benchmark.beside_jax, section=section), ("jax",))}


def _script(name: str, about: str, *needs: str) -> Section:
    return Section(about, lambda _: processes.script(name), needs)


SECTIONS = {
    "machine": Section("the processor, its peak and the versions", Benchmark.describe_machine),
    **_beside_jax("inject", "campaigns"),
    **_beside_jax("analyze", "first order"),
    **_beside_jax("index", "the robustness index"),
    **_beside_jax("shapes", "every job on other shapes"),
    "injectors": Section("bit flips, beside PyTorchFI and MRFI", Benchmark.beside_injectors, ("pytorchfi", "mrfi")),
    "calls": Section("each call on a tiny problem", lambda run: on_cores(run.cores[-1], calls.tiny, run.stopwatch)),
    "commands": Section("the wall time of the commands", lambda _: processes.commands(Stopwatch())),
    "training": _script("time_training.py", "train, beside scikit-learn", "sklearn"),
    "tables": _script("time_tables.py", "load_table, beside pandas"),
    **_beside_jax("model", "every job on --model"),
    "bits": Section("every bit of every weight of --model, or else of 5-50x6-5", Benchmark.every_bit),
    "scaling": _script("time_scaling.py", "Dask, checkpoints and memory on long runs", "distributed"),
}
_OF_A_MODEL = ("model", "bits")
_USUAL = [name for name in SECTIONS if name not in (*_OF_A_MODEL, "scaling")]


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    listing = "".join(f"\n  {name:<11}{section.about}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"sections:{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="by default all but the last three; with --model, its two")
    add("--model", type=Path, metavar="FILE", help="your own network")
    add("--data", type=Path, metavar="FILE", help="its inputs; by default uniform on [0, 1]")
    add("--decision", choices=("argmax", "argmin"), default="argmax", help="what makes a bit flip critical")
    add("--cores", type=int, action="append", metavar="N", help="may be repeated; by default one core, then all")
    add("--clock", choices=CLOCKS, default="wall", help="cpu is steadier on a busy machine, and takes one core")
    add("--only", action="append", default=[], metavar="TEXT", help="only networks or jobs whose name holds this")
    add("--write", action="store_true", help="put the tables and the chart into docs/")
    options = parser.parse_args(words)
    options.sections = list(dict.fromkeys(options.sections or (_OF_A_MODEL if options.model else _USUAL)))
    usual_cores = [1] if options.clock == "cpu" else [1 if CAN_PIN else usable_cores(), usable_cores()]
    options.cores = sorted(set(options.cores or usual_cores))
    if refusal := _refusal(options):
        parser.error(refusal)
    return options


def _refusal(options: argparse.Namespace) -> str | None:
    for name in options.sections:
        if name not in SECTIONS:
            return f"there is no section {name!r}; choose from {', '.join(SECTIONS)}"
        if missing := [module for module in SECTIONS[name].needs if not find_spec(module)]:
            return f"{name} needs {missing[0]}; install the extras that docs/performance.md names, or choose sections"
    if not options.model and (options.data or "model" in options.sections):
        return "--data and the model section need a network; give --model"
    if options.model and not set(options.sections) & set(_OF_A_MODEL):
        return "none of these sections takes --model; choose model or bits"
    if options.cores[0] < 1 or options.cores[-1] > usable_cores():
        return f"--cores must be from 1 to {usable_cores()}"
    if options.cores[0] < usable_cores() and not CAN_PIN:
        return "this system cannot hold a process to some of its cores; leave out --cores and --clock"
    if options.clock == "cpu" and options.cores != [1]:
        return "processor time cannot show what more cores gain; leave out --cores or --clock"
    if options.write and (options.only or options.clock == "cpu"):
        return "the docs hold whole tables of wall times; leave out --write, or --only and --clock"
    return None


def main(words: Sequence[str] | None = None) -> int:
    options = parse(words)
    try:
        own = options.model and workloads.from_files(options.model, options.data)
        benchmark = Benchmark(options.cores, Stopwatch(options.clock), options.only, own, options.decision)
        for name in dict.fromkeys(["machine", *options.sections]):
            content = SECTIONS[name].run(benchmark)
            print(f"## {name}: {SECTIONS[name].about}\n\n{content}\n", flush=True)
            if options.write and name in options.sections:
                page.fill(page.PAGE, name, content if name == "machine" else f"{content}\n\n{_credit(name, options)}")
        if benchmark.results:
            print("'Of peak' counts the dense arithmetic, so a kernel that skips some of it can pass 100%.")
        if options.write and set(_CHARTED) <= benchmark.results.keys():
            benchmark.draw(CHART)
            page.fill(page.PAGE, "chart", f"![faultsim's speed over that of JAX]({CHART.name})")
    except fs.FaultsimError as error:
        print(f"benchmark.py: error: {error}", file=sys.stderr)
        return 2
    return 0


def _credit(section: str, options: argparse.Namespace) -> str:
    files = {"--model": options.model, "--data": options.data} if section in _OF_A_MODEL else {}
    words = [section, *(f"{option} {page.text(path.name)}" for option, path in files.items() if path)]
    words += [f"--decision {options.decision}"] * (section == "bits")
    return f"From `python scripts/benchmark.py {' '.join(words)}` on {machine.description()}."


if __name__ == "__main__":
    sys.exit(main())
