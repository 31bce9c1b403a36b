"""Every secret here is made up from a seed, so that none sits in the repository."""

import base64
import random
import string
import textwrap
from urllib.parse import quote

import pytest

from twoclocks.scrub import MASK, scrub_text

draw = random.Random(7)


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(draw.choices(alphabet, k=length))


def key_block(kind="RSA "):
    body = textwrap.wrap(base64.b64encode(draw.randbytes(300)).decode(), 64)
    return [f"-----BEGIN {kind}PRIVATE KEY-----", *body, f"-----END {kind}PRIVATE KEY-----"]


HEX = "0123456789abcdef"
TOKENS = {
    "github": "ghp_" + made_up(36),
    "github cut short": "ghs_" + made_up(25),
    "gitlab": "glpat-" + made_up(20),
    "aws": "AKIA" + made_up(16, string.ascii_uppercase),
    "groq": "gsk_" + made_up(52),
    "openai": f"sk-proj-{made_up(74)}T3BlbkFJ{made_up(74)}",
    "anthropic": f"sk-ant-api03-{made_up(93)}AA",
    "google": "AIza" + made_up(35),
    "openrouter": "sk-or-v1-" + made_up(64, HEX),
    "hugging face": "hf_" + made_up(34, string.ascii_letters),
    "npm": "npm_" + made_up(36),
    "prefect": "pnu_" + made_up(36),
    "stripe": "sk_live_" + made_up(24),
    "sendgrid": f"SG.{made_up(22)}.{made_up(43)}",
    "vault": "hvs." + made_up(95),
    "digitalocean": "dop_v1_" + made_up(64, HEX),
    "jwt": "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0NTY3OCJ9." + made_up(43),
}


@pytest.mark.parametrize("kind", TOKENS)
@pytest.mark.parametrize("frame", ["é sent {} twice", "f({})", "/v1/{}&x", "it was {}."])
def test_a_token_is_masked_wherever_it_stands(kind, frame):
    token = TOKENS[kind]
    assert token[-12:] not in scrub_text(frame.format(token))
    assert scrub_text(frame.format(token)).startswith(frame.partition("{")[0])


@pytest.mark.parametrize("kind", TOKENS)
def test_colour_codes_inside_a_token_do_not_hide_it(kind):
    token = TOKENS[kind]
    assert scrub_text(f"\x1b[1m{token[:6]}\x1b[0m\x1b[K{token[6:]}\x1b[m sent") == f"{MASK} sent"


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("postgres://app:{}@db/main", "hunter22"),
        ("redis://:{}@cache:6379", "p@ss/w0rd"),
        ("https://{}@git.example/x.git", made_up(24)),
        ("+ export DB_PASSWORD={}", "swordfish"),
        ("jdbc:mysql://db/x?user=a&password={}", "swordfish"),
        ('{{"password": "{}", "a": 1}}', "correct horse"),
        ('{{\\"client_secret\\":\\"{}\\"}}', made_up(12)),
        ("env:\n  DB_PASSWORD: {}\n  CI: true", "correct horse"),
        ("- name: NPM_TOKEN\n  value: {}", "swordfish"),
        ("Step 2/9 : ENV SECRET_KEY {}", "swordfish"),
        ("Server=db;Password={};", "correct horse"),
        *(("connect password={} now", odd) for odd in ("P4ss(word", "my.pass", "mysecret", "hunter'22x")),
        ("api_key: {}", made_up(32, HEX)),
        ('API_KEY = "{}"', "abcdefghijklmnop"),
        ("//registry.example/:_authToken={}", made_up(36, HEX)),
        ("> Authorization: Basic {}", "dXNlcjpodW50ZXIyMg=="),
        ("{{'Authorization': 'Bearer {}'}}", made_up(20)),
        ("docker login -u me -p {} hub", "swordfish"),
        ("deploy --password {} now", made_up(10)),
        ("curl -s -u {} x", "me:" + made_up(10)),
        ("https://blob.example/x?sv=1&sig={}", made_up(44)),
        (TOKENS["aws"] + ",{}", made_up(40)),
        ("auth {}", base64.b64encode(f"key {TOKENS['stripe']} ".encode()).decode()),
    ],
)
def test_a_secret_known_by_its_name_or_place_is_masked(frame, secret):
    assert scrub_text(frame.format(secret)) == frame.format(MASK).replace(TOKENS["aws"], MASK)


@pytest.mark.parametrize(
    "line",
    [
        "token = tokens[index]",
        "connect(password=password, token=self.token)",
        "def login(password: str, api_key: str | None = None):",
        'secret = os.environ["SECRET"]',
        "max_tokens=256",
        "BYTES_PER_TOKEN = 2.5",
        "API_KEY: str = load()",
        "SyntaxError: Unexpected token: identifier",
        'FATAL: password authentication failed for user "app"',
        "GITHUB_TOKEN: ***",
        "API_KEY=${API_KEY}",
        '"jsonwebtoken": "^9.0.2",',
        "HEAD is now at 7847c114b8960571bfe56552e5e9c27972a9e115",
        "GET http://localhost:4873/@scope/name",
        "expected -----BEGIN PRIVATE KEY----- at the start\nKeyError: 'pem'",
        "PWD=/srv/app\r\nnext\r\n",
    ],
)
def test_code_and_messages_are_left_alone(line):
    assert scrub_text(line) == line


def test_values_of_secret_variables_are_masked_in_each_form(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "plain words/here")
    monkeypatch.setenv("SIGNING_KEY", "first line of it\nsecond line of it")
    monkeypatch.setenv("DB_PASS", "tiny")
    monkeypatch.setenv("MAX_TOKENS", "4096")
    monkeypatch.setenv("TOKEN_FILE", "/run/somewhere")
    forms = [
        "plain words/here",
        quote("plain words/here", safe=""),
        "second line of it",
        "tiny",
        "given-value",
    ]
    harmless = "destiny 4096 /run/somewhere"
    assert scrub_text("\n".join([*forms, harmless]), ["given-value"]).split("\n") == [MASK] * 5 + [harmless]


@pytest.mark.parametrize("kind", ["", "RSA ", "OPENSSH ", "ENCRYPTED "])
@pytest.mark.parametrize(
    "written",
    ["\n".join, "\\n".join, " ".join, lambda lines: "\r\n".join(f"web-1 | {line}" for line in lines)],
)
@pytest.mark.parametrize("part", [slice(None), slice(None, 4), slice(3, None)])
def test_a_private_key_is_masked_and_later_lines_keep_their_numbers(kind, written, part):
    lines = key_block(kind)
    text = f"before\n{written(lines[part])}\nKeyError: 'after'"
    scrubbed = scrub_text(text)
    assert not [line for line in lines[1:-1] if line[:12] in scrubbed]
    assert scrubbed.count("\n") == text.count("\n")
    assert scrubbed.startswith("before\n") and scrubbed.endswith("\nKeyError: 'after'")


@pytest.mark.parametrize(
    "line",
    [
        *("API_TOKEN_2=@", "DB_PASSWORD_PROD=@", "  GITHUB_TOKEN_RO: @", "PASS=@", "password: |\n  @"),
        *('PASSWORD: str = "@"', 'const apiKey: string = "@";', "password = b'@'", "password = '''@'''"),
        *('SECRET_KEY = (\n    "@"\n)', 'os.environ.get("DB_PASSWORD", "@")', "get(url, auth=('bob', '@'))"),
        *("CREATE USER x WITH PASSWORD '@';", "keytool -storepass @ -list", "redis-cli -h db -a @ ping"),
        *("smtp:\n  pass: @\n", "user\tbob\npassword\t@"),
    ],
)
def test_a_secret_under_a_longer_name_or_in_source_code_is_masked(line):
    assert scrub_text(line.replace("@", "Zq8vT3mWx91LkPa")) == line.replace("@", "[REDACTED]")


@pytest.mark.parametrize(
    "line",
    [
        "TOKEN_FILE=/run/k8s/token1",
        "PASSWORD_MIN_LENGTH=12",
        "PASS=1204 FAIL=1",
        "PASS: test_sum_2\npass: 1204",
        "token_ids = utf8_ids(text)",
    ],
)
def test_a_setting_about_a_secret_stays(line):
    assert scrub_text(line) == line
