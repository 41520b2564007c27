"""Muon (Jordan et al., 2024), with its steps scaled to the size of Adam's (Liu et al., arXiv:2502.16982)."""

import torch

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
ADAM_STEP_SIZE = 0.2


class Muon(torch.optim.AdamW):
    """AdamW, except that groups marked `orthogonal` move equally far in every direction that their momentum has.

    torch's own Muon takes no convolutions, and computes in bfloat16, which most processors only emulate.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"] if group["orthogonal"] else ():
                slots = self.state[parameter]
                if not slots:
                    # AdamW expects a step count in every state that it loads.
                    slots.update(step=torch.zeros(()), momentum=torch.zeros_like(parameter))
                smoothing = group["betas"][0]
                slots["momentum"].lerp_(parameter.grad, 1 - smoothing)
                direction = orthogonalised(parameter.grad.lerp(slots["momentum"], smoothing).flatten(1))
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                length = group["lr"] * ADAM_STEP_SIZE * max(direction.shape) ** 0.5
                parameter.sub_(direction.reshape(parameter.shape), alpha=length)
                parameter.grad = None
        super().step()


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with all its singular values brought near to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
