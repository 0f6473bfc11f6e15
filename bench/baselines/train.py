"""One training step of a perceptron with ReLUs, with the fused Adam."""
import torch


def train_mlp(sizes, batch):
    layers = [part for k, m in zip(sizes, sizes[1:]) for part in (torch.nn.Linear(k, m), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers[:-1]).cuda()
    optimiser = torch.optim.Adam(model.parameters(), fused=True, capturable=True)
    x = torch.rand(batch, sizes[0], device="cuda") * 2 - 1
    labels = torch.randint(sizes[-1], (batch,), device="cuda")

    def step():
        optimiser.zero_grad(set_to_none=True)
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        optimiser.step()

    return step
