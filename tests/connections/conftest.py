import pytest

from tests.support.oauth_service import OAuthService


@pytest.fixture
def service(web):
    return OAuthService(web)
