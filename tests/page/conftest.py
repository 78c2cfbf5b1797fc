import pytest

from tests.browser import PROGRAMS, launched


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    if not all(PROGRAMS[request.param]):
        pytest.skip(f"{request.param} or its WebDriver program is not on PATH")
    with launched(request.param) as browser:
        yield browser
