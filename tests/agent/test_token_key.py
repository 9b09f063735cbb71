"""Members sign tokens with one key, and a member that cannot fetch it still starts."""

from etcd_agent.runtime.etcd.flags import client_flags
from etcd_agent.runtime.tls.certificates import TlsFiles
from etcd_agent.runtime.vault.objects import Missing


class Objects(dict):
    create = dict.__setitem__

    def get(self, key):
        if key not in self:
            raise Missing(key)
        return self[key]

    def versions(self, prefix):
        return []


def test_a_member_signs_with_a_key_of_its_own_until_it_has_fetched_the_shared_one(tmp_path):
    first, second, vault = TlsFiles(tmp_path / "first"), TlsFiles(tmp_path / "second"), Objects()
    assert client_flags(second, 1, 0)["auth-token"].endswith(f"priv-key={second.token_key(1, 0)}")
    assert first.token_key(1, 0).read_bytes() != second.token_key(1, 0).read_bytes()

    first.fetch_token_key(vault)
    second.fetch_token_key(vault)
    restarted = TlsFiles(tmp_path / "second")
    assert first.token_key(1, 0).read_bytes() == restarted.token_key(1, 0).read_bytes()


def test_a_member_puts_its_key_back_in_a_vault_that_has_lost_it(tmp_path):
    files, before, after = TlsFiles(tmp_path), Objects(), Objects()
    files.fetch_token_key(before)
    files.fetch_token_key(after)
    assert before == after != {}
