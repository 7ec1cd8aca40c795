"""Growth along a fixed curve to a budget, as in Taming 3DGS (Mallick et al., 2024).

Each round removes the Gaussians that contribute nothing, and splits those that the error pulls at hardest. A small
charge on opacity fades out the ones that the photos do not need, which frees their share of the budget. One
on size keeps the rest from covering more pixels than they need, which is what a step costs.
"""

from gaussian_model.columns import STATISTICS
from gaussian_model.densify import rows
from gaussian_model.densify.strategy import Strategy

FASTEST_GROWTH = 0.3  # per round
GROWING_FRACTION = 0.7  # of the rounds; the rest only replace what they remove
LEAST_WEIGHT = 0.004  # per view that sees it, as a fraction of an even split of the image among the budget
OPACITY_CHARGE = 0.015  # for a whole budget of opaque Gaussians


class BudgetStrategy(Strategy):
    def wants_statistics(self, step: int) -> bool:
        return step < self.plan.stop

    def penalties(self, step: int) -> tuple[float, float]:
        plan, budget = self.plan, self.plan.budget * self.shards
        return OPACITY_CHARGE / budget if step < plan.stop else 0.0, plan.size_charge / (budget * plan.extent)

    def after_step(self, step: int) -> None:
        if not self.round_is_due(step):
            return
        table, plan = self.table, self.plan
        views, _, errors, weights = table[STATISTICS].unbind(dim=1)
        idle = weights < views * (LEAST_WEIGHT / plan.budget / self.shards)
        kept = rows.survivors(table, idle | (table["opacity_logits"] < rows.FAINT_LOGIT))
        count = int(kept.sum())

        progress = min((step - plan.start) / (GROWING_FRACTION * (plan.stop - plan.start)), 1.0)
        wanted = min(plan.first_count + progress * (plan.budget - plan.first_count), plan.budget)
        # A sum over views starves what few photos show, and a mean overfits it.
        scores = kept * errors / views.clamp_min(1).sqrt()
        parents = rows.best(scores, int(min(wanted - count, FASTEST_GROWTH * count + 1)))
        rows.split(table, parents, rows.long_axis_children(table, parents), kept)
        self.finish_round(step)
