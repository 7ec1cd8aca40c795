"""The one way in for train.py, render.py and the scripts."""

import atexit
import gc
import inspect
import io
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from hydra import compose
from omegaconf import DictConfig, OmegaConf

from configs.run_schema import RunChoice
from feature3dgs.cli.error_lines import explained_threads, report_or_raise
from feature3dgs.cli.flags import parse_flags
from feature3dgs.cli.help_text import help_markdown, help_text
from feature3dgs.cli.hydra_app import QUIET, config_groups, initialized_hydra, run_jobs, search_path
from feature3dgs.cli.overrides import prepare_override
from feature3dgs.cli.schema_keys import schema_keys
from feature3dgs.cli.sweep import enter_job, new_sweep_folder, swept_keys
from feature3dgs.original.flags import translate
from runs.find import find_model
from utils.closed_pipe import exit_on_closed_pipe
from utils.quick_start import importing_torch, read_ahead
from utils.user_error import UserError

T = TypeVar("T")
SweepReport = Callable[[list[tuple[dict[str, str], Any]]], None]

_INTERRUPTED_STATUS = 130
_CLOSED_PIPE_STATUS = 141


@dataclass
class _Outcome:
    chosen: dict[str, str] = field(default_factory=dict)  # the job's swept values
    result: Any = None
    failed: bool = False


def run_command(config_name: str, schema: type[T], main: Callable[[T], Any], report: SweepReport | None = None) -> None:
    """Compose configs/<config_name>.yaml with the command line, and call `main` with a plain `schema` for each job.

    The YAML's defaults list starts with `<config_name>_schema`. The docstring of `main`'s module opens `--help`.
    In a sweep each job gets an `output` of its own. A user's mistake or a failure of the machine ends in one line and
    status 1. After a sweep, `report` gets each job's swept values and what `main` returned, or None if it failed.
    `train` and `render` also take the original Feature 3DGS's flags.
    """
    atexit.register(gc.freeze)  # spares the last collection, over all of PyTorch's objects
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the terminal's encoding lacks
    try:
        with exit_on_closed_pipe(_CLOSED_PIPE_STATUS):
            for arguments in translate(config_name, sys.argv[1:]):
                _run(config_name, schema, main, arguments, report)
    except Exception as error:
        report_or_raise(error)
        sys.exit(1)
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        sys.exit(_INTERRUPTED_STATUS)


def _run(
    config_name: str, schema: type[T], main: Callable[[T], Any], arguments: list[str], report: SweepReport | None
) -> None:
    with exit_on_closed_pipe(0):
        flags = parse_flags(arguments)
    multirun = flags.multirun or "hydra.mode=MULTIRUN" in arguments
    keys, groups = schema_keys(schema), config_groups(config_name)
    overrides = [prepare_override(typed, keys, groups, multirun=multirun) for typed in flags.overrides]
    swept, sweep_folder = swept_keys(overrides, multirun=multirun), new_sweep_folder(config_name)

    def run_job(config: DictConfig) -> _Outcome:
        outcome = _Outcome()
        try:
            outcome.chosen = enter_job(config_name, config, swept, sweep_folder)
            with explained_threads(), exit_on_closed_pipe(_CLOSED_PIPE_STATUS):  # or Hydra would report it
                result = main(_with_torch_imported(cast(T, OmegaConf.to_object(config))))
            outcome.result = result if report else None
        except Exception as error:
            report_or_raise(error)  # now, because the rest of a sweep goes on
            outcome.failed = True
        return outcome

    name = flags.config_name or config_name
    folder, searched = search_path(name, flags.config_path, flags.config_dir)
    overrides = [*QUIET, *searched, *overrides, *["hydra.mode=MULTIRUN"] * multirun]
    with initialized_hydra(config_name, schema, folder) as hydra:
        if flags.help or flags.cfg or flags.info:
            with exit_on_closed_pipe(0):
                if flags.help:
                    description = inspect.cleandoc(main.__globals__.get("__doc__") or "")
                    layout = help_markdown if flags.markdown else help_text
                    print(layout(description, compose(name, overrides), keys, groups))
                elif flags.cfg:
                    hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
                else:
                    with redirect_stdout(io.StringIO()) as text:  # logging would swallow a closed pipe's error
                        hydra.show_info(flags.info, name, overrides)
                    print(text.getvalue(), end="")
            return
        outcomes = run_jobs(hydra, name, overrides, run_job, sweep_folder / "logs")
    if report and any(outcome.chosen for outcome in outcomes):
        report([(outcome.chosen, outcome.result) for outcome in outcomes])
    if any(outcome.failed for outcome in outcomes):
        sys.exit(1)


def _with_torch_imported(settings: T) -> T:
    """For the commands that open a run. train.py does the same about its own imports."""
    if not isinstance(settings, RunChoice):
        return settings
    if not settings.uses_device:
        settings.device = "cpu"
    if "torch" not in sys.modules:
        # By default OpenMP's threads spin for milliseconds after each sum, and starve each other on a busy machine.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        with suppress(UserError, OSError):
            read_ahead(find_model(settings.run, settings.iteration)[2])
        with importing_torch(settings.device):
            from utils.pick_device import pick_device
            from utils.warm_up import warm_up

            settings.device = str(device := pick_device(settings.device))
            if device.type == "cuda":
                warm_up(device)
            from runs.open import open_run  # noqa: F401
    return settings
