"""Files of cases and samples, read into JSON values. tests/evals covers the YAML that is refused."""

import pytest

from callwarden.harness._documents import read_documents
from callwarden.harness._errors import UnusableInput


@pytest.fixture
def write(tmp_path):
    def write(content, name="cases.yaml"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ('{"a": 1}\n{"a": 1, "a": 2}', "line 2: a: this key is repeated"),
        ('{"a": 1}\n{"a', "line 2"),
        ("[" * 5000 + "]" * 5000, "too deep"),
    ],
    ids=["repeated", "cut", "deep"],
)
def test_unusable_json_lines_name_the_cause(write, content, says):
    with pytest.raises(UnusableInput, match=says):
        read_documents(write(content, "cases.jsonl"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cases.jsonl", '\ufeff\r\n{"a": "é", "b": 1}\r\n\r\n{"a": "é", "b": 2}\r\n'),
        ("cases.yml", "\ufeff\r\na: é\r\n\r\nb: 1 # one\r\n---\r\n<<: {a: é, b: 1}\r\nb: 2\r\n---\r\n"),
    ],
)
def test_a_bom_crlf_and_blank_lines_change_nothing(write, name, content):
    assert read_documents(write(content, name)) == [{"a": "é", "b": 1}, {"a": "é", "b": 2}]


def test_a_row_of_numbers_is_not_taken_for_an_amount(write):
    assert read_documents(write("[[10,20,30], [19, 90], '19,90']")) == [[[10, 20, 30], [19, 90], "19,90"]]
