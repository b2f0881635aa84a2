import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap.core.errors import InputError
from evaltap.text.templates import Template


@pytest.mark.parametrize(
    ("source", "values", "text"),
    [
        ("{{ 질문 }}\n\n", {"질문": "어디?"}, "어디?\n\n"),
        ("{{ 질문 | trim }}\n", {"질문": " 어디? "}, "어디?\n"),
        ("{{ o.items }}", {"o": {"items": ["가", 1]}}, '["가", 1]'),
        ("{{ o | tojson }}", {"o": {"도시": "<부산>"}}, '{"도시": "<부산>"}'),
        ("{{ o }} {{ yes }} {{ nothing }}.", {"o": {"a": None}, "yes": True, "nothing": None}, '{"a": null} true .'),
        ("{{ q }} {{ q | upper }}", {"q": "{{ 7 * 7 }}"}, "{{ 7 * 7 }} {{ 7 * 7 }}"),
        ("{% for k, v in o.items() %}{{ k }}={{ v }}{% endfor %}", {"o": {"a": 1}}, "a=1"),
        ('{"a": {"b": {{ n }}}}', {"n": 1}, '{"a": {"b": 1}}'),
        ("{% for i in range(2) %}{{ dict }}{% endfor %}", {"dict": "x"}, "xx"),
    ],
)
def test_rendering(source, values, text):
    assert Template(source).render(values) == text
    assert Template(source).variables == set(values)


@pytest.mark.parametrize("source", ["{{ city }}", "{{ city | upper }}", "{{ o.city }}", "{{ [city] | tojson }}"])
def test_a_missing_variable_is_named(source):
    with pytest.raises(InputError, match="city"):
        Template(source).render({"o": {}})


@pytest.mark.parametrize("source", ["{{ a", "{% if a %}", "{{ a | nonesuch }}", "{{ o.items }}", "{{ o.__class__ }}"])
def test_a_wrong_template_is_an_input_error(source):
    with pytest.raises(InputError):
        Template(source).render({"a": 1, "o": {}})


def test_a_lone_expression_keeps_its_type():
    assert [Template(each).evaluate({"a": [1]}) for each in ("{{ a }}", "{{ a[0] }}", " {{ a }}")] == [[1], 1, " [1]"]


@given(st.lists(st.sampled_from(["{{ a }}", "{{가}}", "x", "\n", "\r\n", " { ", "}", "}}", "%"])), st.text())
def test_plain_slots_fill_as_jinja_would(pieces, value):
    source, values = "".join(pieces), {"a": value, "가": [value]}
    assert Template(source).render(values) == Template("{# Jinja #}" + source).render(values)


def test_plain_slots_and_plain_checks_import_nothing_heavy():
    code = """
import sys
from evaltap.checks import contains, equals, json
from evaltap.text.templates import Template
Template("Q: {{ 질문 }}").render({"질문": 1}), contains("{{ a }}"), equals(), json()
print(*{"jinja2", "jsonpath", "jsonschema_rs", "regex", "yaml", "asyncio"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""
