"""Brokers, proxies and outside programs for tests."""

from tests.support.programs import need_program

__all__ = ["need_program"]
