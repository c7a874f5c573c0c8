"""salyap"""
from salyap.inputs import InputError
from salyap.system import System
