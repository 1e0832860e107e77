"""Measures of a pretrained text classifier, whose inputs are a dict. Needs `pip install transformers`."""

from transformers import AutoModelForSequenceClassification, AutoTokenizer

import gensweep

name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
model, tokenizer = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
verdicts = {"dull": 0, "far too long": 0, "not bad": 1, "a real delight": 1, "hard to love": 0, "fine, I suppose": 1}
reviews = {f"The {part} is {words}.": y for part in ("film", "plot", "cast", "music") for words, y in verdicts.items()}
inputs = tokenizer(list(reviews), padding=True, return_tensors="pt")
table = gensweep.measure(model, (inputs, list(reviews.values())), ["margin", "final_grad_variance", "fisher*"])
print(table)
