"""The same seed, times and outcomes give the same run."""

import base64
import hashlib
import hmac
import uuid

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa


def test_every_clock_is_the_hosts(run):
    script = run("""
        await ctx.wait();
        class Later extends Date {}
        const form = new FormData(); form.append("f", new Blob([]));
        const parsed = await new Response(form).formData();
        const year = new Intl.DateTimeFormat("en", { year: "numeric" });
        return {
          now: [Date.now(), +new Date(), +new Later(), +new (new Date(0).constructor)(),
                Date.parse(Date()), Temporal.Now.instant().epochMilliseconds,
                Temporal.Now.zonedDateTimeISO("Asia/Tokyo").epochMilliseconds,
                performance.timeOrigin + performance.now(), new File([], "f").lastModified,
                form.get("f").lastModified, parsed.get("f").lastModified],
          years: [year.format(), year.formatToParts()[0].value,
                  `${Temporal.Now.plainDateISO().year}`],
          elapsed: [performance.now(), new Event("e").timeStamp],
        }""")
    script.answer(script.calls[0], now=1_700_000_005)
    assert script.result == {
        "now": [1_700_000_005_000] * 11,
        "years": ["2023"] * 3,
        "elapsed": [5000, 5000],
    }


def test_randomness_follows_the_seed(run):
    code = """
        const aes = { name: "AES-GCM", length: 256 };
        const key = await crypto.subtle.generateKey(aes, true, ["encrypt"]);
        return [crypto.randomUUID(), Array.from({ length: 2000 }, Math.random),
                crypto.getRandomValues(new Uint16Array(9)),
                await crypto.subtle.exportKey("raw", key)]"""
    first, again, other = (run(code, seed=seed).result for seed in ("a", "a", "b"))
    assert first == again
    assert all(mine != theirs for mine, theirs in zip(first, other, strict=True))
    identifier, numbers, _, key = first
    assert (uuid.UUID(identifier).version, len(key), len(set(numbers))) == (4, 32, 2000)
    assert 0 <= min(numbers) < 0.01 < 0.99 < max(numbers) < 1


def test_native_work_ends_within_the_step_in_the_order_that_it_began(run):
    script = run("""[2e7, 1, 1e6, 1].forEach(async (size, index) => {
        await crypto.subtle.digest("SHA-512", new Uint8Array(size)); ctx.done(index) })""")
    assert [call.args for call in script.calls] == [[0], [1], [2], [3]]


def test_a_later_step_also_waits_for_all_that_it_sets_off(run):
    script = run("""
        await ctx.first();
        const zipped = new Blob(["text"]).stream().pipeThrough(new CompressionStream("gzip"));
        const text = await new Response(zipped.pipeThrough(new DecompressionStream("gzip"))).text();
        const { byteLength } = await crypto.subtle.digest("SHA-256", new Uint8Array(1e6));
        await ctx.second(text, byteLength);
        Promise.reject(new Error("left behind"));
        await ctx.third()""")
    [second] = script.answer(script.calls[0]).calls
    assert (second.id, second.args) == (2, ["text", 32])
    assert script.answer(second).unhandled.message == "left behind"


def test_repeatable_cryptography_works_and_the_rest_is_refused(run):
    key = rsa.generate_private_key(65537, 2048)
    der = key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    code = """
        const { subtle } = crypto, data = new TextEncoder().encode("0123456789abcdef");
        const sign = async (name, format, bytes) => subtle.sign({ name, saltLength: 8 },
          await subtle.importKey(format, bytes, { name, hash: "SHA-256" }, false, ["sign"]), data);
        const der = Uint8Array.fromBase64(vars.der);
        const gcm = { name: "AES-GCM", iv: new Uint8Array(12) };
        const aes = await subtle.importKey("raw", data, gcm, false, ["encrypt", "decrypt"]);
        return [
          await sign("RSASSA-PKCS1-v1_5", "pkcs8", der), await sign("HMAC", "raw", data),
          await subtle.decrypt(gcm, aes, await subtle.encrypt(gcm, aes, data)),
          await sign("RSA-PSS", "pkcs8", der).catch((e) => e.message),
          await subtle.generateKey("Ed25519", true, ["sign"]).catch((e) => e.message),
        ]"""
    rs256, mac, plain, *refusals = run(code, vars={"der": base64.b64encode(der).decode()}).result
    data = b"0123456789abcdef"
    assert bytes(rs256) == key.sign(data, padding.PKCS1v15(), hashes.SHA256())
    assert bytes(mac) == hmac.digest(data, data, hashlib.sha256)
    assert bytes(plain) == data
    assert all("is randomised" in refusal for refusal in refusals)


@pytest.mark.parametrize("the_globals", ["globalThis", "(function () { return this; })()"])
def test_a_script_that_freezes_the_globals_still_has_the_http_classes(run, the_globals):
    code = f"""async () => {{
        Object.freeze({the_globals});
        const body = new FormData();
        const {{ headers }} = new Request("https://a.test", {{ method: "PUT", body }});
        const response = new Response("12345678901234567890");
        const isSeeded = headers.get("content-type").includes("boundary=----itx");
        return [await response.json(), response.constructor === Response, isSeeded];
    }}"""
    assert run(code).result == ["12345678901234567890", True, True]
