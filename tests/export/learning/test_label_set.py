import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from overfly.errors import InputError
from overfly_export.learning.importers import read_labels
from overfly_export.learning.label_set import Answer, LabelSet

CLASSES = ("soil", "crop", "weed")
FORMAT_1 = Path(__file__).with_name("labels-format-1")  # never regenerated: every release must open it
FIRST, SECOND, THIRD = (Answer("000001.jpg", n, 2, name) for n, name in enumerate(CLASSES))


def test_format_1_opens_for_a_model_with_more_classes_in_another_order():
    labels = LabelSet.open(FORMAT_1, ("weed", "water", "soil", "crop"))
    assert labels.answers == [
        Answer("000001.jpg", 3, 4, "weed", "truth"),
        Answer("000001.jpg", 0, 1, "soil", "model"),
        Answer("000002.jpg", 7, 8, None, "truth"),
    ]
    assert labels.masks()["000003.jpg"].tolist() == [[2, 0], [255, 3]]
    assert labels.mask_sources == {"000003.jpg": "truth"}


def test_a_model_that_lacks_a_labelled_class_is_refused():
    with pytest.raises(InputError, match="labels of weed, but the model's classes are soil, crop"):
        LabelSet.open(FORMAT_1, ("soil", "crop"))


def test_opening_and_refused_answers_write_nothing(tmp_path):
    labels = LabelSet.open(tmp_path, CLASSES)
    assert labels.undo() is None
    with pytest.raises(InputError, match="cow is not a class"):
        labels.add(FIRST._replace(label="cow"))
    assert list(tmp_path.iterdir()) == []


def test_an_answer_is_synced_before_add_returns(tmp_path, monkeypatch):
    log, synced = tmp_path / "labels/labels.jsonl", []
    monkeypatch.setattr(os, "fsync", lambda _: synced.append(log.read_bytes()))
    LabelSet.open(tmp_path, CLASSES).add(FIRST)
    assert json.loads(synced[-1])["label"] == "soil"


@pytest.mark.parametrize("filler", [b"", b"\0" * 40])
def test_a_cut_at_any_byte_loses_only_its_own_line(tmp_path, monkeypatch, filler):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    labels, log = LabelSet.open(tmp_path, CLASSES), tmp_path / "labels/labels.jsonl"
    labels.add(FIRST)
    labels.add(SECOND)
    whole = log.read_bytes()
    first_end = whole.index(b"\n")
    for cut in set(range(len(whole) - 1)) - {first_end}:
        log.write_bytes(whole[:cut] + filler)
        LabelSet.open(tmp_path, CLASSES).add(THIRD)
        assert LabelSet.open(tmp_path, CLASSES).answers == [FIRST] * (cut > first_end) + [THIRD]


def test_a_log_saved_by_an_editor_reads_the_same(tmp_path):
    log = tmp_path / "labels/labels.jsonl"
    LabelSet.open(tmp_path, CLASSES).add(FIRST)
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().strip())
    LabelSet.open(tmp_path, CLASSES).add(SECOND)
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))
    assert LabelSet.open(tmp_path, CLASSES).answers == [FIRST, SECOND]


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    labels, log = LabelSet.open(tmp_path, CLASSES), tmp_path / "labels/labels.jsonl"
    labels.add(FIRST)
    log.write_bytes(newer := log.read_bytes() + b'{"format": 2}\n')
    for attempt in (lambda: LabelSet.open(tmp_path, CLASSES), lambda: labels.add(SECOND)):
        with pytest.raises(InputError, match=r"format 2.*upgrade overfly"):
            attempt()
    assert log.read_bytes() == newer


def test_writers_at_once_keep_all_their_labels_and_undo_only_their_own(tmp_path):
    def write(name):
        labels = LabelSet.open(tmp_path, CLASSES)
        for row in range(10):
            labels.add(Answer(name, row, 0, name))
        labels.add_masks({name: np.uint8([[CLASSES.index(name)]])})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, CLASSES))
    one, other = LabelSet.open(tmp_path, CLASSES), LabelSet.open(tmp_path, CLASSES)
    assert len(set(one.answers)) == 30
    assert {name: mask.item() for name, mask in one.masks().items()} == {"soil": 0, "crop": 1, "weed": 2}
    one.add(FIRST)
    other.add(SECOND)
    assert one.undo() == FIRST
    assert LabelSet.open(tmp_path, CLASSES).answers[30:] == [SECOND]


def test_a_replaced_mask_can_be_imported_again_by_another_model():
    masks = read_labels([FORMAT_1 / "labels/masks/0001"], {"000003.jpg": (2, 2)}, ("crop", "soil"))
    assert masks["000003.jpg"].tolist() == [[0, 0], [0, 0]]
