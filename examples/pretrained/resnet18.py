"""Measures of a pretrained image model, with its own preprocessing. Needs `pip install timm`."""

import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

import gensweep

model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
photos = {698: load_sample_image("china.jpg"), 985: load_sample_image("flower.jpg")}  # ImageNet's palace and daisy
crops = [
    (transform(Image.fromarray(photo[:, x : x + 420])), y) for y, photo in photos.items() for x in range(0, 220, 19)
]
table = gensweep.measure(model, torch.utils.data.DataLoader(crops, 8), ["margin", "final_grad_variance", "fisher*"])
print(table)
