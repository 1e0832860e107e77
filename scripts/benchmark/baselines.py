"""An epoch as others would write it, with the same network, batch size and precision, and a full milestone pass."""

from collections.abc import Callable, Iterable

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from gensweep.worker.config import RunConfig
from gensweep.worker.data.sources import Images
from gensweep.worker.evaluation import evaluation_batch
from gensweep.worker.networks import build_network
from gensweep.worker.networks.mlp import MLP

Batches = Callable[[], Iterable[tuple[Tensor, Tensor]]]  # inputs are (examples, views, channels, height, width)


class Baseline:
    training: Batches
    evaluation: Batches
    reads_each_loss = False

    def __init__(self, config: RunConfig, examples: int, device: torch.device, channels_last: bool = False) -> None:
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        network = build_network(config, device)
        if isinstance(network, MLP):  # torch's own layers: gensweep's pixel order would cost these a copy
            *hidden, last = (nn.Linear(w.shape[1], w.shape[0], bias=False) for w in network.parameters())
            network = nn.Sequential(nn.Flatten(), *(part for layer in hidden for part in (layer, nn.ReLU())), last)
        self.network, self.device = network.to(device, memory_format=self.layout), device  # type: ignore[call-overload]
        weights: list[Tensor] = list(self.network.parameters())
        is_sgld = config.optimizer == "sgld"
        self.optimizer = PlainSGLD(weights, config.lr, examples) if is_sgld else torch.optim.SGD(weights, config.lr)

    def epoch(self) -> tuple[float, float]:
        return self.train(self.training()), self.check()

    def train(self, batches: Iterable[tuple[Tensor, Tensor]]) -> float:
        self.network.train()
        total: Tensor | float = 0.0
        for inputs, labels in batches:
            self.optimizer.zero_grad()
            loss = self._loss(inputs, labels, "mean")
            loss.backward()
            self.optimizer.step()
            total += loss.item() if self.reads_each_loss else loss.detach()
        return float(total)

    @torch.no_grad()
    def check(self) -> float:
        self.network.eval()
        return float(sum(self._loss(inputs, labels, "sum") for inputs, labels in self.evaluation()))

    def _loss(self, inputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        images = inputs.to(self.device, non_blocking=True).flatten(0, 1).contiguous(memory_format=self.layout)
        logits = self.network(images)
        if inputs.shape[1] > 1:
            logits = logits.unflatten(0, inputs.shape[:2]).mean(1)
        return F.cross_entropy(logits, labels.to(self.device, non_blocking=True), reduction=reduction)


class Tutorial(Baseline):
    """torchvision's transforms, a DataLoader, and `.item()` at each step."""

    reads_each_loss = True

    def __init__(self, config: RunConfig, images: Images, device: torch.device, workers: int) -> None:
        super().__init__(config, len(images.train_labels), device)
        pictures = Pictures(config, images)
        options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": device.type == "cuda"}
        options |= {"multiprocessing_context": "fork"} if workers else {}  # type: ignore[dict-item]
        training = DataLoader(pictures, config.batch_size, shuffle=True, **options)  # type: ignore[arg-type]
        evaluation = DataLoader(pictures, evaluation_batch(device) // config.views, **options)  # type: ignore[arg-type]
        self.training, self.evaluation = lambda: training, lambda: evaluation


class Pictures(Dataset):
    def __init__(self, config: RunConfig, images: Images) -> None:
        self.images, self.labels, self.views = images.train_images, images.train_labels.tolist(), config.views
        crop = [transforms.RandomCrop(32, config.crop_padding), transforms.RandomHorizontalFlip()]
        standardise = [transforms.ToTensor(), transforms.Normalize(*_moments(images))]
        self.transform = transforms.Compose(crop * config.transforms_images + standardise)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        picture = Image.fromarray(self.images[index])
        views = [self.transform(picture) for _ in range(self.views)]
        return (torch.stack(views) if self.views > 1 else views[0][None]), self.labels[index]


class Resident(Baseline):
    """The images on the device, cropped and flipped there a batch at a time, and eager PyTorch."""

    def __init__(self, config: RunConfig, images: Images, device: torch.device, channels_last: bool) -> None:
        super().__init__(config, len(images.train_labels), device, channels_last)
        self.config, count = config, len(images.train_labels)
        pixels = torch.from_numpy(images.train_images).to(device).permute(0, 3, 1, 2)
        pixels = F.pad(pixels, [config.crop_padding * config.transforms_images] * 4) / 255
        self.images = transforms.functional.normalize(pixels, *_moments(images)).contiguous(memory_format=self.layout)
        self.labels = torch.from_numpy(images.train_labels).to(device)
        self.training = lambda: map(self._batch, torch.randperm(count, device=device).split(config.batch_size))
        parts = torch.arange(count, device=device).split(evaluation_batch(device) // config.views)
        self.evaluation = lambda: map(self._batch, parts)

    def _batch(self, index: Tensor) -> tuple[Tensor, Tensor]:
        if not self.config.transforms_images:
            return self.images.index_select(0, index)[:, None], self.labels[index]
        shape = (len(index), self.config.views)
        down, right = torch.randint(2 * self.config.crop_padding + 1, (2, *shape), device=self.device)
        crops = self.images.unfold(2, 32, 1).unfold(3, 32, 1)[index[:, None], :, down, right]
        flipped = torch.rand(*shape, 1, 1, 1, device=self.device) < 0.5
        return torch.where(flipped, crops.flip(-1), crops), self.labels[index]


class PlainSGLD(torch.optim.Optimizer):
    def __init__(self, weights: list[Tensor], lr: float, examples: int) -> None:
        super().__init__(weights, {})
        self.squares, self.lr, self.examples = {weight: torch.ones_like(weight) for weight in weights}, lr, examples

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for weight, squares in self.squares.items():
            assert weight.grad is not None
            scale = squares.mul_(0.95).addcmul_(weight.grad, weight.grad, value=0.05).add(1e-8).rsqrt_()
            weight.addcmul_(scale, weight.grad, value=-self.lr / 2)
            noise = torch.randn(weight.shape, device=weight.device)
            weight.addcmul_(scale.sqrt_(), noise, value=self.lr**0.5 / self.examples)


def _moments(images: Images) -> tuple[list[float], list[float]]:
    sample = images.train_images[:1000] / 255
    return sample.mean((0, 1, 2)).tolist(), sample.std((0, 1, 2)).tolist()
