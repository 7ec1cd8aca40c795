"""The learned weights by which objects answer a query. scripts/fit.py writes them."""

import math
from pathlib import Path

from utils.json_file import read_json
from utils.user_error import UserError

WEIGHTS_FILE = "object_weights.json"
SHIPPED_FILE = Path(__file__).with_name(WEIGHTS_FILE)

AnswerWeights = dict[str, dict[str, float]]  # by score, then by term


def weights_of(run_folder: Path | None) -> AnswerWeights:
    """Those in the run's folder, if it has any; else the shipped ones, which were fitted for the default teacher."""
    shipped = read_json(SHIPPED_FILE)
    if run_folder is None or not (file := run_folder / WEIGHTS_FILE).exists():
        return shipped
    given, way_out = read_json(file), "Write the file again with the fit command, or remove it."
    for score, terms in shipped.items():
        found = given.get(score) if isinstance(given, dict) else None
        if not isinstance(found, dict) or found.keys() != terms.keys():
            raise UserError(f"'{score}' in '{file}' must have exactly the terms {', '.join(terms)}. {way_out}")
        for term, weight in found.items():
            if type(weight) not in (int, float) or not math.isfinite(weight):
                raise UserError(f"{score}.{term} in '{file}' is {weight!r}, not a finite number. {way_out}")
    return {score: given[score] for score in shipped}
