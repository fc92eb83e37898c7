"""Caches for three things that moto works out again on every call or execution."""

import threading
from functools import cache


@cache
def install() -> None:
    from moto import backends
    from moto.core import responses
    from moto.stepfunctions.parser.asl.parse.asl_parser import AmazonStateLanguageParser
    from moto.stepfunctions.parser.asl.parse.preprocessor import Preprocessor

    list_modules, parse = backends.list_of_moto_modules, cache(AmazonStateLanguageParser.parse)
    building = threading.Lock()  # every Preprocessor keeps its scopes in one shared list

    def build_program(definition: str) -> tuple:
        """Executions share the syntax tree, and each gets a program of its own."""
        with building:
            _, tree = parse(definition)
            return Preprocessor().visit(tree), tree

    backends.list_of_moto_modules = cache(lambda: list(list_modules()))
    responses.method_names_from_class = cache(responses.method_names_from_class)
    AmazonStateLanguageParser.parse = staticmethod(build_program)
