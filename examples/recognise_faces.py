"""Recognise faces in a stream, from a few labelled crops of each person.

    python examples/recognise_faces.py FACES

FACES is a folder with a subfolder of face crops for each person, or an .npz file with X and y. A
quarter of the people play strangers: none of their crops is labelled, and the right answer for
them is "unknown".
"""

import sys

import numpy as np

import linkmine as lm

LABELLED_A_PERSON = 3
STRICTNESS = (1.0, 0.9, 0.8, 0.7, 0.6)  # the reach, as a share of the default


def main(path: str) -> None:
    """Print how well friends are named and strangers turned away, as the reach shrinks."""
    faces, random = lm.read_vectors(path), np.random.default_rng(0)
    names, people = np.unique(faces.labels.to_numpy(), return_inverse=True)
    friends = random.permutation(len(names))[: len(names) - len(names) // 4]
    shown = np.concatenate(
        [random.permutation(np.flatnonzero(people == one))[:LABELLED_A_PERSON] for one in friends]
    )
    stream = random.permutation(np.setdiff1d(np.arange(len(faces)), shown))
    is_stranger = ~np.isin(people[stream], friends)
    default = lm.learn.OnlineHarmonic().fit(faces.values[shown], people[shown]).info

    print("reach  friends named  answers right  stranger precision  stranger recall")
    for share in STRICTNESS:
        learner = lm.learn.OnlineHarmonic(reach=share * default["reach"], width=default["width"])
        learner.fit(faces.values[shown], people[shown])
        answers = np.array([learner.step(faces.values[face]).label for face in stream])
        is_right, is_unknown = answers == people[stream], np.equal(answers, None)
        print(
            f"{share:5.0%}  {is_right[~is_stranger].mean():13.1%}  "
            f"{is_right.sum() / max(np.sum(~is_unknown), 1):13.1%}  "
            f"{np.sum(is_unknown & is_stranger) / max(is_unknown.sum(), 1):18.1%}  "
            f"{is_unknown[is_stranger].mean():15.1%}"
        )


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
