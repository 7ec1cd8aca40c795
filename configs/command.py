"""The one way in for train.py, render.py and the scripts."""

import inspect
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from configs.help_text import help_text
from configs.original_flags import translate
from configs.overrides import is_override, parse_override, prepare_override, quote
from configs.schema_keys import schema_keys
from utils.user_error import UserError

T = TypeVar("T")
SweepReport = Callable[[list[tuple[dict[str, str], Any]]], None]

CONFIG_FOLDER = Path(__file__).resolve().parent
_HYDRA_VERSION = "1.3"
_INTERRUPTED_STATUS = 130


def run_command(config_name: str, schema: type[T], main: Callable[[T], Any], report: SweepReport | None = None) -> None:
    """Compose configs/<config_name>.yaml with the command line, and call `main` with a plain `schema` for each job.

    The YAML's defaults list starts with `<config_name>_schema`. The docstring of `main`'s module opens `--help`.
    In a sweep each job gets a subfolder of `output`. A user's mistake ends in one line and a non-zero exit.
    After a sweep, `report` gets each job's swept values and the JSON value that `main` returned, or None if it failed.
    `train` and `render` also take the original Feature 3DGS's flags.
    """
    ConfigStore.instance().store(name=f"{config_name}_schema", node=schema)
    try:
        for arguments in translate(config_name, sys.argv[1:]):
            _run(config_name, schema, main, arguments, report)
    except (UserError, HydraException, OmegaConfBaseException) as error:
        _report(error)
        sys.exit(1)
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        sys.exit(_INTERRUPTED_STATUS)


def _run(
    config_name: str, schema: type[T], main: Callable[[T], Any], arguments: list[str], report: SweepReport | None
) -> None:
    flags = _hydra_flags(arguments)
    multirun = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(arguments))
    keys, groups = schema_keys(schema), _groups(config_name)
    overrides = [prepare_override(typed, keys, groups, multirun=multirun) for typed in filter(is_override, arguments)]
    swept = _swept_keys(overrides, multirun=multirun)
    if {"-h", "--help"} & set(flags):
        with hydra.initialize_config_dir(str(CONFIG_FOLDER), version_base=_HYDRA_VERSION):
            config = hydra.compose(config_name, overrides)
        print(help_text(inspect.cleandoc(main.__globals__.get("__doc__") or ""), config, keys, groups))
        return

    @hydra.main(config_path=str(CONFIG_FOLDER), config_name=config_name, version_base=_HYDRA_VERSION)
    def run_job(config: DictConfig) -> None:
        outcome: dict[str, Any] = {"chosen": {}, "result": None, "failed": False}
        try:
            if swept:
                outcome["chosen"] = _enter_sweep_job(config, swept)
            result = main(cast(T, OmegaConf.to_object(config)))
            outcome["result"] = result if report else None
        except (UserError, OmegaConfBaseException) as error:
            _report(error)  # now, because the rest of a sweep goes on
            outcome["failed"] = True
        number = HydraConfig.get().job.num if multirun else 0
        Path(scratch, f"{number:09}.json").write_text(json.dumps(outcome))  # a launcher may run jobs elsewhere

    with _hydra_command_line(overrides, flags) as scratch:
        run_job()
        outcomes = [json.loads(path.read_bytes()) for path in sorted(Path(scratch).glob("*.json"))]
    if swept and report:
        report([(outcome["chosen"], outcome["result"]) for outcome in outcomes])
    if any(outcome["failed"] for outcome in outcomes):
        sys.exit(1)


def _hydra_flags(arguments: list[str]) -> list[str]:
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        follows_flag = previous.startswith("-") and previous not in ("-m", "--multirun")
        if not (is_override(argument) or argument.startswith("-") or follows_flag):
            raise UserError(
                f"'{argument}' is not of the form key=value. Quote a value that has spaces; --help lists the keys."
            )
    return [argument for argument in arguments if not is_override(argument)]


def _groups(config_name: str) -> dict[str, list[str]]:
    """The groups in the command's defaults list, with their options."""
    defaults = cast(DictConfig, OmegaConf.load(CONFIG_FOLDER / f"{config_name}.yaml")).defaults
    names = [str(name).split()[-1] for entry in defaults if isinstance(entry, DictConfig) for name in entry]
    return {name: sorted(file.stem for file in (CONFIG_FOLDER / name).glob("*.yaml")) for name in names}


def _swept_keys(overrides: list[str], *, multirun: bool) -> set[str]:
    swept = set()
    for override in overrides:
        parsed = parse_override(override)
        if parsed is None:
            raise UserError(f"cannot read the value in '{override}'. --help shows what each key takes.")
        if parsed.is_sweep_override():
            if not multirun:
                raise UserError(f"'{override}' gives several values. Add -m to run each, or write a list as [a,b].")
            swept.add(override.partition("=")[0])
    return swept


def _enter_sweep_job(config: DictConfig, swept: set[str]) -> dict[str, str]:
    """Announce the job, and keep its output apart from the others'. Returns its swept values."""
    job = HydraConfig.get()
    chosen = [override for override in job.overrides.task if override.partition("=")[0] in swept]
    print(f"Job {job.job.num}: {' '.join(chosen)}")
    if config.get("output") is not None and swept != {"output"}:
        label = re.sub(r"[^\w.=-]+", "_", " ".join(chosen).replace("'", ""))[:60]
        config.output = str(Path(config.output) / f"{job.job.num}_{label}")
    return {key: value.strip("'") for key, _, value in (override.partition("=") for override in chosen)}


@contextmanager
def _hydra_command_line(overrides: list[str], flags: list[str]) -> Iterator[str]:
    """Hydra reads sys.argv. Have it leave logging and the disk alone, and raise its errors instead of printing them."""
    typed, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR")
    has_launcher = any("hydra/launcher=" in override for override in overrides)  # its machines must see the scratch
    with tempfile.TemporaryDirectory(prefix=".sweep-", dir=Path.cwd() if has_launcher else None) as scratch:
        quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.output_subdir=null"]
        quiet += [f"hydra.run.dir={quote(scratch)}", f"hydra.sweep.dir={quote(scratch)}"]
        sys.argv = [typed[0], *quiet, *overrides, *flags]
        os.environ["HYDRA_FULL_ERROR"] = "1"
        try:
            yield scratch
        finally:
            sys.argv = typed
            if full_error is None:
                del os.environ["HYDRA_FULL_ERROR"]


def _report(error: Exception) -> None:
    print(f"error: {_explain(error)}", file=sys.stderr)


def _explain(error: BaseException) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        return f"there is no {group} '{option}'. Choose one of: {', '.join(error.options)}."
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is required. Give it as {error.full_key}=..."
    if isinstance(error, OmegaConfBaseException):
        return f"{error.full_key}: {str(error).splitlines()[0]}. --help shows what each key takes."
    if isinstance(error, HydraException):
        cause = error.__cause__ or error.__context__
        return _explain(cause) if isinstance(cause, OmegaConfBaseException) else " ".join(str(error).split())
    return str(error)
