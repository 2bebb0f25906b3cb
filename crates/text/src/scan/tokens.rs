//! Credentials that begin with their issuer's own prefix.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::plausible::{is_placeholder, is_words, starts_word};
use super::{Finding, FindingKind};

/// What may follow a prefix besides letters and digits.
const PLAIN: &str = "";
const URL_SAFE: &str = "-_";
const DOTTED: &str = "-_.";
const BASE64: &str = "+/=";
const ANY_BASE64: &str = "-_+/=";

/// The issuer, its prefixes, the other characters that follow one, and the fewest that do. Issuers
/// lengthen their tokens now and then, so there is no most.
const FORMATS: &[(&str, &str, &str, usize)] = &[
    // Models
    ("Anthropic", "sk-ant-", URL_SAFE, 32),
    ("OpenAI", "sk-proj-|sk-svcacct-|sk-admin-|sk-None-", URL_SAFE, 32),
    ("OpenAI or DeepSeek", "sk-", PLAIN, 32),
    ("OpenRouter", "sk-or-v1-", PLAIN, 32),
    ("Hugging Face", "hf_|api_org_", PLAIN, 30),
    ("Groq", "gsk_", PLAIN, 40),
    ("xAI", "xai-", PLAIN, 40),
    ("Perplexity", "pplx-", PLAIN, 40),
    ("Replicate", "r8_", PLAIN, 35),
    ("Cerebras", "csk-", PLAIN, 40),
    ("Together", "tgp_v1_", URL_SAFE, 40),
    ("NVIDIA", "nvapi-", URL_SAFE, 40),
    ("Pinecone", "pcsk_", URL_SAFE, 40),
    ("LangSmith", "lsv2_pt_|lsv2_sk_", URL_SAFE, 32),
    ("Tavily", "tvly-", URL_SAFE, 30),
    ("Amazon Bedrock", "ABSK|bedrock-api-key-", BASE64, 100),
    // Package registries
    ("npm", "npm_", PLAIN, 36),
    ("PyPI", "pypi-Ag", URL_SAFE, 48),
    ("RubyGems", "rubygems_", PLAIN, 48),
    ("Docker Hub", "dckr_pat_|dckr_oat_", URL_SAFE, 24),
    ("Artifactory", "AKCp|cmVmdGtu", PLAIN, 56),
    ("Clojars", "CLOJARS_", PLAIN, 60),
    // Code hosts and builds
    ("GitHub", "ghp_|gho_|ghu_|ghs_|ghr_", PLAIN, 36),
    ("GitHub", "github_pat_", "_", 50),
    ("GitLab", "glpat-|gldt-|glrt-|glptt-|glcbt-|gloas-|glft-|glimt-|glsoat-|glagent-", DOTTED, 20),
    ("GitLab", "GR1348941", URL_SAFE, 20),
    ("Atlassian", "ATATT3|ATCTT3|ATBB", ANY_BASE64, 28),
    ("CircleCI", "CCIPAT_|CCIPRJ_", "_", 40),
    ("Buildkite", "bkua_", PLAIN, 40),
    ("Sourcegraph", "sgp_", "_", 40),
    // Clouds
    ("Google OAuth", "GOCSPX-", URL_SAFE, 24),
    ("Google OAuth", "ya29.|1//0", DOTTED, 40),
    ("Alibaba Cloud", "LTAI", PLAIN, 16),
    ("DigitalOcean", "dop_v1_|doo_v1_|dor_v1_", PLAIN, 64),
    ("Heroku", "HRKU-", URL_SAFE, 36),
    ("Fly.io", "fo1_|fm1a_|fm1r_|fm2_", ANY_BASE64, 43),
    ("Netlify", "nfp_", PLAIN, 36),
    ("Vercel", "vcp_|vck_", PLAIN, 40),
    ("Supabase", "sbp_|sb_secret_", URL_SAFE, 30),
    ("PlanetScale", "pscale_tkn_|pscale_pw_|pscale_oauth_", DOTTED, 32),
    ("Databricks", "dapi", PLAIN, 32),
    ("Pulumi", "pul-", PLAIN, 40),
    ("Tailscale", "tskey-", URL_SAFE, 30),
    // Stores of secrets
    ("Vault", "hvs.|hvb.", URL_SAFE, 24),
    ("Doppler", "dp.pt.|dp.st.|dp.sa.|dp.ct.", DOTTED, 40),
    ("1Password", "ops_eyJ", ANY_BASE64, 100),
    ("age", "AGE-SECRET-KEY-1", PLAIN, 58),
    // Services
    ("Stripe", "sk_live_|sk_test_|rk_live_|rk_test_|whsec_", PLAIN, 20),
    ("Square", "sq0atp-|sq0csp-", URL_SAFE, 22),
    ("Shopify", "shpat_|shpca_|shppa_|shpss_", PLAIN, 32),
    ("Slack", "xoxa-|xoxb-|xoxc-|xoxe-|xoxp-|xoxr-|xoxs-", "-", 12),
    ("Slack", "xapp-", "-", 22),
    ("Brevo", "xkeysib-", "-", 64),
    ("Sentry", "sntrys_|sntryu_", ANY_BASE64, 60),
    ("Grafana", "glsa_|glc_", ANY_BASE64, 32),
    ("Linear", "lin_api_", PLAIN, 40),
    ("Notion", "ntn_", PLAIN, 40),
    ("Figma", "figd_", URL_SAFE, 36),
    ("Postman", "PMAK-", "-", 56),
];

/// All prefixes, and each one's place in [`FORMATS`].
static PREFIXES: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let (prefixes, formats): (Vec<&str>, _) = (FORMATS.iter().enumerate())
        .flat_map(|(place, format)| format.1.split('|').map(move |prefix| (prefix, place)))
        .unzip();
    let finder = AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(prefixes);
    (finder.expect("constant prefixes"), formats)
});

pub fn prefixed_tokens(text: &[u8]) -> Vec<Finding> {
    let (finder, formats) = &*PREFIXES;
    // Without this, a long run of prefixes would take quadratic time.
    let mut examined = [0; FORMATS.len()];
    let token = |prefix: aho_corasick::Match| {
        let place = formats[prefix.pattern()];
        let (issuer, _, others, fewest) = FORMATS[place];
        let is_in_base64 = matches!(text[..prefix.start()], [.., b'+' | b'/'])
            && text[prefix.range()].iter().all(u8::is_ascii_alphanumeric);
        if prefix.start() < examined[place] || is_in_base64 || !starts_word(text, prefix.start()) {
            return None;
        }
        let fits = |byte: &&u8| byte.is_ascii_alphanumeric() || others.as_bytes().contains(byte);
        let rest = &text[prefix.end()..];
        let run = &rest[..rest.iter().take_while(fits).count()];
        examined[place] = prefix.end() + run.len();
        let body = run.strip_suffix(b".").unwrap_or(run);
        (body.len() >= fewest && !is_placeholder(body) && !is_words(body)).then(|| Finding {
            span: prefix.start()..prefix.end() + body.len(),
            kind: FindingKind::ApiKey(issuer),
            withheld: true,
        })
    };
    finder.find_overlapping_iter(text).filter_map(token).collect()
}

#[cfg(test)]
mod tests {
    use super::super::secrets::tests::random;
    use super::super::{mask, secrets};
    use super::*;

    #[test]
    fn each_prefix_is_masked_wherever_a_word_starts_and_its_placeholders_are_not() {
        for (issuer, prefixes, others, fewest) in FORMATS {
            for prefix in prefixes.split('|') {
                let token =
                    format!("{prefix}{}Z", random(&format!("abcdefXYZ0123{others}"), *fewest));
                for before in ["", "K=", "\"", "a\\n", "\\t", "%3D", "\\u003d", "Bearer "] {
                    let text = format!("{before}{token}\\n\"");
                    let found = secrets(text.as_bytes());
                    assert_eq!(
                        found.iter().map(|it| it.kind).collect::<Vec<_>>(),
                        [FindingKind::ApiKey(issuer)],
                        "{text}"
                    );
                    let masked = format!("{before}{}\\n\"", "*".repeat(token.len()));
                    assert_eq!(mask(text.as_bytes(), &found), masked.as_bytes());
                }
                for clean in [
                    format!("word{token}"),
                    format!("{prefix}{}", "x".repeat(120)),
                    format!("{prefix}put-your-own-api-key-here-before-you-start-the-app"),
                    format!("{prefix}${{TOKEN}}"),
                ] {
                    assert_eq!(secrets(clean.as_bytes()), [], "{clean}");
                }
            }
        }
    }
}
