import jinja2

from lstmc.emit.indentation import Indentation, indented


def printed(template, **values):
    environment = jinja2.Environment(extensions=[Indentation], trim_blocks=True, lstrip_blocks=True)
    environment.filters["indented"] = indented
    return environment.from_string(template).render(values)


def test_a_tag_takes_its_own_indentation_away():
    template = "a {\n    {% for x in 'bc' %}\n        {{ x }};\n    {% endfor %}\n}"
    assert printed(template) == "a {\n    b;\n    c;\n}"


def test_a_value_on_its_own_line_is_indented_whole_whatever_its_braces():
    assert printed("a\n    {{ x }}\nd", x="b /* { */\n\nc\n") == "a\n    b /* { */\n\n    c\nd"


def test_an_empty_value_leaves_no_line():
    assert printed("a\n    {{ x }}\nb", x="") == "a\nb"


def test_a_call_nests_where_it_stands():
    template = """\
{% macro block() %}
    {
        {{ caller() }}
    }
{% endmacro %}
if (a)
    {% call block() %}
        b;
    {% endcall %}
c;"""
    assert printed(template) == "if (a)\n    {\n        b;\n    }\nc;"
