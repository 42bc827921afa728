from __future__ import annotations

DOCUMENTATION = r"""
name: report_html
short_description: A report as one self-contained HTML page
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - All text is escaped. The page has no script and loads nothing.
options:
  _input:
    description: What the lookup P(gpufleet.openshift.run_report#lookup) returns, or a stored JSON report.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: The report is rendered
  ansible.builtin.debug:
    msg: "{{ report_result | gpufleet.openshift.report_html }}"
"""

RETURN = r"""
_value:
  description: The page.
  type: str
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Callable

import jinja2

PAGE = Path(__file__).parent.parent / "plugin_utils/report/page.html"


def report_html(report: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(PAGE.read_text(encoding="utf-8")).render(report=report)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"report_html": report_html}
