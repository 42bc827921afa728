"""What AWX 24 refuses in credential types, credentials and surveys, and how it turns answers into variables."""

from __future__ import annotations

import re
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

Object = dict[str, Any]

FIELD_KEYS = {"id", "label", "type", "format", "choices", "help_text", "multiline", "secret", "default"}
ANSWER_TYPES = {"text": str, "textarea": str, "password": str, "multiplechoice": str, "integer": int}


class Refusal(Exception):
    def __init__(self, body: Object, status: int = 400) -> None:
        super().__init__(body)
        self.body, self.status = body, status


def rendered(injector: Any, values: Object, undefined: type[jinja2.Undefined] = jinja2.Undefined) -> Any:
    if isinstance(injector, dict):
        return {key: rendered(value, values, undefined) for key, value in injector.items()}
    return ImmutableSandboxedEnvironment(undefined=undefined).from_string(injector).render(values)


def check_credential_type(item: Object) -> None:
    """Like AWX, it also fills in a field's type."""
    if item["kind"] not in ("cloud", "net"):
        raise Refusal({"kind": [f"Must be 'cloud' or 'net', not {item['kind']}"]})
    fields = item["inputs"].get("fields", [])
    for field in fields:
        if not {"id", "label"} <= field.keys() <= FIELD_KEYS:
            raise Refusal({"inputs": [f"{field} is not a valid field"]})
        field.setdefault("type", "string")
    if item["injectors"].keys() - {"file", "env", "extra_vars"}:
        raise Refusal({"injectors": ["Additional properties are not allowed"]})
    examples: Object = {field["id"]: "EXAMPLE" for field in fields}
    examples["tower"] = {"filename": "EXAMPLE"} if "template" in item["injectors"].get("file", {}) else {}
    try:
        rendered(item["injectors"], examples, jinja2.StrictUndefined)
    except jinja2.TemplateError as error:
        raise Refusal({"injectors": [f"uses an undefined field ({error})"]}) from None


def check_inputs(inputs: Object, credential_type: Object) -> None:
    types = {field["id"]: field["type"] for field in credential_type["inputs"]["fields"]}
    for name, value in inputs.items():
        if name not in types:
            raise Refusal({"inputs": [f"Additional properties are not allowed ('{name}' was unexpected)"]})
        if not isinstance(value, bool if types[name] == "boolean" else str):
            raise Refusal({"inputs": {name: [f"{value!r} is not of type '{types[name]}'"]}})


def check_survey(survey: Object) -> None:
    def need(part: Object, **types: type) -> None:
        for key, wanted in types.items():
            if not isinstance(part.get(key), wanted):
                raise Refusal({"error": f"'{key}' is missing or not of type {wanted.__name__}"})

    need(survey, name=str, description=str, spec=list)
    for question in survey["spec"]:
        need(question, type=str, question_name=str, variable=str, required=bool)
        need(question, **{limit: int for limit in ("min", "max") if limit in question})
        if question["type"] not in ANSWER_TYPES:
            raise Refusal({"error": f"'{question['type']}' is not one of the allowed question types"})
        if question["type"] == "multiplechoice" and "choices" not in question:
            raise Refusal({"error": "A question of type multiplechoice must specify choices."})
        if question.get("default", "") != "":
            need(question, default=ANSWER_TYPES[question["type"]])
            if question["type"] == "multiplechoice" and question["default"] not in question["choices"]:
                raise Refusal({"error": "Default choice must be answered from the choices listed."})
    variables = [question["variable"] for question in survey["spec"]]
    if not variables or len(set(variables)) < len(variables):
        raise Refusal({"error": "'spec' is empty or has a variable twice"})


def _fits(question: Object, answer: Any) -> bool:
    if type(answer) is not ANSWER_TYPES[question["type"]]:
        return False
    if question["type"] == "multiplechoice":
        return answer in question["choices"]
    size = len(answer) if isinstance(answer, str) else answer
    return bool(question.get("min", size) <= size <= question.get("max", size))


def survey_defaults(survey: Object) -> Object:
    """AWX sends each default that would be a valid answer, an empty text too."""
    return {q["variable"]: q["default"] for q in survey["spec"] if "default" in q and _fits(q, q["default"])}


def survey_variables(survey: Object, answers: Object) -> Object:
    """A launch's extra variables. AWX would ignore an answer to no question; here that is an error."""
    questions = {question["variable"]: question for question in survey["spec"]}
    problems = [f"'{name}' value missing" for name, q in questions.items() if q["required"] and name not in answers]
    for name, answer in answers.items():
        if name not in questions or not _fits(questions[name], answer):
            problems.append(f"Value {answer!r} for '{name}' is not allowed")
    if problems:
        raise Refusal({"variables_needed_to_start": problems})
    return survey_defaults(survey) | answers


def looks_like_playbook(text: str) -> bool:
    return bool(re.search(r"^\s*-?\s*(hosts|(ansible\.builtin\.)?import_playbook):", text, re.M))
