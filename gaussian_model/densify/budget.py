"""Growth along a fixed curve to a budget."""

from gaussian_model.columns import STATISTICS
from gaussian_model.densify import rows
from gaussian_model.densify.strategy import Strategy


class BudgetStrategy(Strategy):
    """After Taming 3DGS (Mallick et al., 2024), with the error score of AbsGS (Ye et al., 2024). Each round:

    - prunes Gaussians below `prune_opacity`, and those whose blend weight per view is below `prune_weight`;
    - splits those with the largest absolute screen gradient along their longest axis, by at most `max_growth`, so that
      the count rises linearly to `budget` over the first `grow_until` of the rounds.

    `opacity_reg` fades out the Gaussians that the photos do not need, which frees their part of the budget. `scale_reg`
    keeps the rest from covering more pixels than they need, which is what a step costs. It costs quality where each
    photo comes up very often, so the plan weakens it there.

        python train.py -m densify.budget=500000 densify.opacity_reg=0.005,0.015
    """

    def wants_statistics(self, step: int) -> bool:
        return step < self.plan.stop

    def penalties(self, step: int) -> tuple[float, float]:
        plan, budget = self.plan, self.plan.budget * self.shards
        return plan.opacity_reg / budget if step < plan.stop else 0.0, plan.scale_reg / (budget * plan.extent)

    def after_step(self, step: int) -> None:
        if not self.round_is_due(step):
            return
        table, plan = self.table, self.plan
        views, _, errors, weights = table[STATISTICS].unbind(dim=1)
        idle = weights < views * (plan.prune_weight / plan.budget / self.shards)
        kept = rows.survivors(table, idle | self._is_faint())
        count = int(kept.sum())

        progress = min((step - plan.start) / (plan.grow_until * (plan.stop - plan.start)), 1.0)
        wanted = min(plan.first_count + progress * (plan.budget - plan.first_count), plan.budget)
        # A sum over views starves what few photos show, and a mean overfits it.
        scores = kept * errors / views.clamp_min(1).sqrt()
        parents = rows.best(scores, int(min(wanted - count, plan.max_growth * count + 1)))
        rows.split(table, parents, rows.long_axis_children(table, parents), kept)
        self.finish_round(step)
