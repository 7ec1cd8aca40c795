"""What the viewer says about a selection."""

from apps.viewer.questions import REPLACE
from apps.viewer.selector import Selector
from semantics.sentences import has_relation
from utils.listed import counted

DOUBTFUL = 0.9  # a phrase's confidence below which absent things and nonsense often match
_MOST_NAMES = 3


def report(selector: Selector, *, is_removed: bool = False) -> str:
    """The answer to the last question, and what it made of the selection. `is_removed` if it matched before an edit."""
    if (asked := selector.asked) is None:
        return "Nothing is selected."
    question, answer = asked.question, asked.answer
    if is_removed:
        lines = [f"{question.name}: hidden by an edit. Undo brings it back."]
    else:
        size = counted(int(answer.rows.sum()), "Gaussian") if answer.matched else "nothing matched"
        instances = answer.instances if answer.matched and question.thing is None else ()
        count = f"{counted(len(instances), 'instance')}, " if instances else ""
        confidence = "" if answer.confidence is None else f" (confidence {answer.confidence:.2f})"
        lines = [f"{question.name}: {count}{size}{confidence}"]
        if question.thing is not None and question.thing.is_guess:
            lines.append("Its name is a guess.")
        if instances and answer.confidence is not None and answer.confidence < DOUBTFUL:
            names = dict.fromkeys(str(thing.name) for thing in instances[:_MOST_NAMES])
            lines.append(f"The scene may have no such thing. What matched looks like: {', '.join(names)}.")
    if selector.index.objects is None and question.has_threshold and has_relation(question.name):
        lines.append("This model has no objects, so the relation is not understood: only looks were matched.")
    if (asked.how != REPLACE or not answer.matched) and (selected := selector.selected):
        lines.append(f"Selected: {selected.name}, {counted(int(selected.rows.sum()), 'Gaussian')}")
    elif asked.how != REPLACE:
        lines.append("Nothing is selected.")
    return "\n".join(lines)
