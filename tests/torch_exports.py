"""Exports that are made as the tests run."""

import io

import pytest

import tensorplan as tp

torch = pytest.importorskip("torch")


def as_module(function):
    """A module as it is, or one whose `forward` is the function, with the names of its arguments."""
    if isinstance(function, torch.nn.Module):
        return function
    return type("Function", (torch.nn.Module,), {"forward": staticmethod(function)})()


def export(function, *args, core=False, **options):
    program = torch.export.export(as_module(function), args, **options)
    return program.run_decompositions() if core else program


def archive(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return file.getvalue()


def exported(function, *args, **options):
    """tensorplan's model of the file that PyTorch saves."""
    return tp.load(archive(export(function, *args, **options)))
