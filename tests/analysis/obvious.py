"""The statistics, written as their definitions read."""

import math
from collections import Counter
from itertools import combinations, permutations


def sign(a, b):
    return int(a > b) - int(a < b)


def tau(measure, gap):
    pairs = list(combinations(zip(measure, gap, strict=True), 2))
    return sum(sign(a[0], b[0]) * sign(a[1], b[1]) for a, b in pairs) / len(pairs)


def information_and_entropy(signs):
    n = len(signs)
    of_measure, of_gap = Counter(m for m, _ in signs), Counter(g for _, g in signs)
    information = sum(c / n * math.log(c * n / (of_measure[m] * of_gap[g])) for (m, g), c in Counter(signs).items())
    return information, -sum(c / n * math.log(c / n) for c in of_gap.values())


def cells_of(measure, gap, labels):
    runs = list(zip(measure, gap, labels, strict=True))
    return [cell for label in set(labels) if len(cell := [run for run in runs if run[2] == label]) > 1]


def ncmi(measure, gap, labels):
    top = bottom = 0
    for cell in cells_of(measure, gap, labels):
        signs = [(sign(a[0], b[0]), sign(a[1], b[1])) for a, b in permutations(cell, 2)]
        information, entropy = information_and_entropy(signs)
        top += len(cell) * information
        bottom += len(cell) * entropy
    return top / bottom


def ncmi_as_published(measure, gap, labels):
    parts = [
        information_and_entropy([(a[0] > b[0], a[1] > b[1]) for a, b in combinations(cell, 2)])
        for cell in cells_of(measure, gap, labels)
    ]
    ratios = [information / entropy for information, entropy in parts if entropy]
    return sum(ratios) / len(ratios)


def differing(a, b):
    return [h for h, (x, y) in enumerate(zip(a, b, strict=True)) if x != y]


def granulated_tau(measure, gap, settings, hparam):
    signs = {}
    for i, j in combinations(range(len(gap)), 2):
        if differing(settings[i], settings[j]) == [hparam]:
            others = (*settings[i][:hparam], *settings[i][hparam + 1 :])
            signs.setdefault(others, []).append(sign(measure[i], measure[j]) * sign(gap[i], gap[j]))
    return sum(sum(each) / len(each) for each in signs.values()) / len(signs)


def sign_errors(measure, gap, settings, examples):
    errors = []
    for a, b in combinations(set(settings), 2):
        pairs = [(i, j) for i, j in permutations(range(len(gap)), 2) if (settings[i], settings[j]) == (a, b)]
        chi = [max(0, 1 - 2 * math.exp(-examples * (gap[i] - gap[j]) ** 2 / 2)) ** 2 for i, j in pairs]
        weights = [max(0, each - 0.5) for each in chi]
        if len(differing(a, b)) == 1 and any(weights) and sum(weights) ** 2 / sum(w * w for w in weights) > 12 - 1e-9:
            wrong = [(1 - sign(measure[i], measure[j]) * sign(gap[i], gap[j])) / 2 for i, j in pairs]
            errors.append(sum(w * e for w, e in zip(weights, wrong, strict=True)) / sum(weights))
    return errors
