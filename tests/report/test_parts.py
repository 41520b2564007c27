from flawlens.report.parts import part_rows
from flawlens.report.records import ImageResult, describe_failure


def view(verdict, name, score):
    record = describe_failure("") | {"image": name, "part": "one", "verdict": verdict, "class": name, "score": score}
    return ImageResult.of(record, None, None)


def test_a_part_has_the_class_of_the_view_that_gave_its_verdict():
    (row,) = part_rows([view("accept", "good", 0.99), view("review", "crack", 0.55)], None)
    assert (row["verdict"], row["class"], row["score"]) == ("review", "crack", 0.55)
