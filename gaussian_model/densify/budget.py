"""Growth along a fixed curve to a budget, as in Taming 3DGS (Mallick et al., 2024).

Each round removes the Gaussians that contribute nothing, and splits those that the error pulls at hardest. A small
charge on opacity fades out the ones that the photos do not need, which frees their share of the budget.
"""

from gaussian_model.columns import STATISTICS
from gaussian_model.densify import rows
from gaussian_model.densify.strategy import Strategy

FASTEST_GROWTH = 0.3  # per round
GROWING_SHARE = 0.7  # of the rounds; the rest only replace what they remove
LEAST_WEIGHT = 0.002  # per view that sees it, as a share of an even split of the image among the budget
OPACITY_CHARGE = 0.01  # for a whole budget of opaque Gaussians
SCORE, VIEW_POWER, CURVE, RESETS, SCALE_CHARGE, SPLIT, LATE_CHARGE = 2, 0.5, 1.0, (), 0.0, "long", 0.0


class BudgetStrategy(Strategy):
    def wants_statistics(self, step: int) -> bool:
        return step < self.plan.stop

    def penalties(self, step: int) -> tuple[float, float]:
        on = (1.0 if step < self.plan.stop else LATE_CHARGE) / self.shares
        return on * OPACITY_CHARGE / self.plan.budget, on * SCALE_CHARGE / self.plan.budget / self.plan.extent

    def after_step(self, step: int, means_rate: float) -> None:
        if not self._round_is_due(step):
            return
        table, plan = self.table, self.plan
        views, _, _, weights = table[STATISTICS].unbind(dim=1)
        errors = table[STATISTICS][:, SCORE]
        idle = weights < views * (LEAST_WEIGHT / plan.budget / self.shares)
        kept = rows.survivors(table, idle | (table["opacity_logits"] < rows.FAINT_LOGIT))
        count = int(kept.sum())

        progress = min((step - plan.start) / (GROWING_SHARE * (plan.stop - plan.start)), 1.0) ** CURVE
        wanted = min(plan.first_count + progress * (plan.budget - plan.first_count), plan.budget)
        scores = kept * errors / views.clamp_min(1) ** VIEW_POWER
        parents = rows.best(scores, int(min(wanted - count, FASTEST_GROWTH * count + 1)))
        children = (
            rows.long_axis_children(table, parents)
            if SPLIT == "long"
            else rows.sampled_children(table, parents, self._generator(step))
        )
        rows.split(table, parents, children, kept)
        self._finish_round(step)
        if any(step - plan.every < share * plan.stop <= step for share in RESETS):
            rows.reset_opacities(table, 0.05)
