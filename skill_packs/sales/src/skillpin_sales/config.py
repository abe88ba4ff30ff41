"""What a project may set for the pack, in skillpin.yaml."""

from pydantic import Field

import skillpin

from .words import Language


class Config(skillpin.Config):
    language: Language = Field("en", description="The language of the report and of its chart.")
    code_page: str = Field("cp1252", description="The encoding of a CSV file that is not Unicode, such as gbk.")
