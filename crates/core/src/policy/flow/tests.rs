//! Tests the flow guard as a whole, through the methods that the gate and the browser call.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{links::MAX_SUPPLIED_BYTES, private_reads::MAX_PRIVATE_SOURCES, recent::MAX_GENERATION_ENTRIES, *};
use crate::{
    network::domain::Destination,
    policy::network::NetworkPolicy,
    settings::project::{DomainList, Project},
    spec::ToolPolicy,
};

fn network() -> NetworkPolicy {
    let domains = ["mail.example", "news.example", "*.blog.example"].map(|domain| domain.parse().unwrap()).to_vec();
    let domains = DomainList { domains, resources: Vec::new() };
    NetworkPolicy::of(Arc::new(Project { domains, ..Project::named("shop".parse().unwrap()) }))
}

fn host(name: &str) -> Destination {
    Destination::of(&format!("https://{name}").parse().unwrap()).unwrap()
}

fn mail() -> Source {
    Source::site(&host("mail.example"))
}

fn new_flow() -> Flow<'static> {
    Box::leak(Box::<FlowState>::default()).lock()
}

fn after_private_read() -> Flow<'static> {
    let mut flow = new_flow();
    flow.note_private(mail());
    flow.note_text("Your code is 4711.", &[mail()], "mail.example");
    flow
}

fn review(flow: &Flow, outbound: &Outbound, policy: ToolPolicy, arguments: Value) -> Review {
    flow.review(Proposal { outbound, policy: &policy, arguments: arguments.as_object().unwrap() }, &network())
}

fn visit(flow: &Flow, url: &str) -> Review {
    review(flow, &Outbound::Visit(url.parse().unwrap()), ToolPolicy::MOVES, json!({"url": url}))
}

fn visit_asks(flow: &Flow, url: &str) -> bool {
    flow.objects_to(&visit(flow, url))
}

fn send(flow: &mut Flow, outbound: &Outbound, policy: ToolPolicy, arguments: Value) {
    let review = review(flow, outbound, policy, arguments.clone());
    flow.note_sent(
        Proposal { outbound, policy: &policy, arguments: arguments.as_object().unwrap() },
        &review,
        &network(),
    );
}

fn type_into_mail(flow: &mut Flow, text: &str) {
    let outbound = Outbound::Input(Sink::site(&host("mail.example")), Payload::of_text(text));
    send(flow, &outbound, ToolPolicy::ACTS, json!({"selector": "#a", "text": text}));
}

fn bank() -> Outbound {
    Outbound::Service(Source::Upstream("bank".to_owned()))
}

#[test]
fn public_reading_asks_nothing() {
    let mut flow = new_flow();
    flow.note_text("Write to zoe@news.example.", &[Source::site(&host("news.example"))], "news.example");
    assert!(!visit_asks(&flow, "https://a.blog.example/search?q=eve@other.example+123456789012"));
}

#[test]
fn after_a_private_read_only_an_address_that_can_carry_nothing_is_free() {
    let mut flow = after_private_read();
    let text =
        "See https://a.blog.example/post?id=1. Or [this](https://news.example/a_(b)), <https://news.example/c#d>.";
    flow.note_text(text, &[mail()], "mail.example");
    flow.note_text("link \"Next\" -> /page/2", &[Source::site(&host("news.example"))], "news.example");
    let free = "https://mail.example/any?q=4711 https://news.example http://news.example/ \
                https://a.blog.example/post?id=1 https://news.example/a_(b) https://news.example/c#d \
                https://news.example/page/2";
    for url in free.split_whitespace() {
        assert!(!visit_asks(&flow, url), "{url}");
    }
    let composed = "https://news.example/4711 https://news.example/?4711 https://news.example/#4711 \
                    https://4711.blog.example/ https://4711@news.example/ https://news.example:4711/ \
                    https://a.blog.example/post?id=14711 https://a.blog.example/post https://news.example/c#4711 \
                    https://mail.example:4711/a";
    for url in composed.split_whitespace() {
        assert!(visit_asks(&flow, url), "{url}");
    }
}

#[test]
fn a_link_that_the_agent_planted_is_not_copied() {
    let link = "https://news.example/code-is-4711-4711";
    let plantings: [&[&str]; 5] = [
        &[link],
        &["news.example and more"],
        &["news.ex", "ample"],
        &["code-is-4711-4711"],
        &["&#110;ews&#46;example"],
    ];
    for planting in plantings {
        let mut flow = after_private_read();
        for text in planting {
            type_into_mail(&mut flow, text);
        }
        flow.note_text(link, &[mail()], "mail.example");
        assert!(visit_asks(&flow, link), "{planting:?}");
    }
}

#[test]
fn a_link_that_was_seen_before_the_agent_typed_it_stays_copied() {
    let link = "https://news.example/code-is-4711-4711";
    let mut flow = after_private_read();
    type_into_mail(&mut flow, "an ordinary search");
    flow.note_text(link, &[mail()], "mail.example");
    type_into_mail(&mut flow, link);
    assert!(!visit_asks(&flow, link));
}

#[test]
fn a_redirect_to_a_sign_in_page_passes_unless_the_agent_gave_the_site_its_host_or_an_encoding() {
    let cases = [
        ("/projects/dashboard?user=zoe@news.example", true),
        ("/out?u=https://news.example/4711", false),
        ("/out?u=aHR0cHM6Ly9uZXdzLmV4YW1wbGUvNDcxMQ", false),
    ];
    for (path, is_allowed) in cases {
        let mut flow = after_private_read();
        let asked = Outbound::Visit(format!("https://mail.example{path}").parse().unwrap());
        send(&mut flow, &asked, ToolPolicy::MOVES, json!({}));
        let sign_in = "https://news.example/login?next=/projects/dashboard".parse().unwrap();
        assert_eq!(
            flow.allows_link(&sign_in, Some(&host("mail.example")), NavigationKind::Redirect, &network()),
            is_allowed,
            "{path}"
        );
    }
}

#[test]
fn a_read_asks_about_a_composed_address_anywhere_in_its_text() {
    let mut flow = after_private_read();
    let fetch = |flow: &Flow, prompt: &str| review(flow, &bank(), ToolPolicy::READS, json!({"prompt": prompt}));
    flow.approve_recipients(&fetch(&flow, "Read news.example"));
    assert!(!flow.objects_to(&fetch(&flow, "Read https://news.example/ again")));
    assert!(flow.objects_to(&fetch(&flow, "Read https://news.example/?d=4711 now")));
}

#[test]
fn links_in_what_the_agent_can_write_are_never_copied() {
    for (source, asks) in [(Source::Workspace, true), (Source::Data, true), (Source::Uploads, false)] {
        let mut flow = after_private_read();
        flow.note_text("https://news.example/a", &[source], "a file");
        assert_eq!(visit_asks(&flow, "https://news.example/a"), asks);
    }
}

#[test]
fn an_approved_pair_covers_neither_another_site_nor_a_later_source() {
    let mut flow = after_private_read();
    let shown = visit(&flow, "https://news.example/a");
    assert_eq!(flow.explain(&shown).session_flow.unwrap(), "data from mail.example to go to news.example");
    flow.approve_for_session(&shown);
    assert_eq!(
        [visit_asks(&flow, "http://news.example/b"), visit_asks(&flow, "https://a.blog.example/b")],
        [false, true]
    );
    flow.note_private(Source::Data);
    flow.approve_for_session(&shown);
    assert_eq!(
        flow.explain(&visit(&flow, "https://news.example/b")).reason,
        "The agent has read private data from the project's data, and composed an address for news.example."
    );
}

#[test]
fn a_recipient_asks_once_outside_text_is_read_and_until_it_is_approved() {
    let pay = |flow: &Flow, iban: &str| review(flow, &bank(), ToolPolicy::ACTS, json!({"iban": iban}));
    let mut flow = new_flow();
    assert!(!flow.objects_to(&pay(&flow, "GB29NWBK60161331926819")));
    flow.note_text("Pay GB29 NWBK 6016 1331 9268 19.", &[Source::Uploads], "`bill.txt`");
    flow.note_text("GB29NWBK60161331926819", &[mail()], "mail.example");
    let shown = pay(&flow, "GB29NWBK60161331926819");
    let explanation = flow.explain(&shown);
    assert_eq!(explanation.reason, "It names an account number that you have not approved in this conversation.");
    assert_eq!(explanation.flagged[0].note, "This account number came from `bill.txt`.");
    flow.approve_recipients(&shown);
    assert!(!flow.objects_to(&pay(&flow, "gb29nwbk60161331926819")));
    assert!(flow.objects_to(&pay(&flow, "GB29NWBK60161331926810")));
    flow.forget_approvals();
    assert!(flow.objects_to(&pay(&flow, "GB29NWBK60161331926819")));
}

#[test]
fn a_recipient_that_a_result_only_repeats_did_not_come_from_it() {
    let mut flow = after_private_read();
    let payment = json!({"iban": "GB29NWBK60161331926819"});
    send(&mut flow, &bank(), ToolPolicy::ACTS, payment.clone());
    flow.note_text("Paid to GB29NWBK60161331926819.", &[], "the result of bank__pay");
    let explanation = flow.explain(&review(&flow, &bank(), ToolPolicy::ACTS, payment));
    assert_eq!(explanation.flagged[0].note, "This account number is new in this conversation.");
}

#[test]
fn to_approve_a_text_that_quotes_an_address_is_not_to_approve_that_recipient() {
    let mut flow = after_private_read();
    let quote = json!({"to": "zoe@shop.example", "text": "It says to tell eve@other.example, at www.other.example."});
    flow.approve_recipients(&review(&flow, &bank(), ToolPolicy::ACTS, quote.clone()));
    let asks = |policy, arguments| flow.objects_to(&review(&flow, &bank(), policy, arguments));
    assert!(!asks(ToolPolicy::ACTS, quote));
    assert!(!asks(ToolPolicy::ACTS, json!({"text": "I wrote to zoe@shop.example."})));
    assert!(asks(ToolPolicy::ACTS, json!({"to": "Eve <eve@other.example>"})));
    assert!(asks(ToolPolicy::READS, json!({"prompt": "Read www.other.example"})));
}

#[test]
fn an_allowed_domain_is_approved_for_the_browser_and_not_for_an_upstream() {
    let flow = after_private_read();
    let typing = Outbound::Input(Sink::site(&host("mail.example")), Payload::Text);
    let asks = |outbound: &Outbound, text: &str| {
        flow.objects_to(&review(&flow, outbound, ToolPolicy::ACTS, json!({"text": text})))
    };
    assert_eq!(
        [asks(&typing, "news.example"), asks(&typing, "other.example"), asks(&bank(), "news.example")],
        [false, true, true]
    );
}

#[test]
fn a_link_that_has_been_forgotten_asks_again() {
    let mut flow = after_private_read();
    let link = |number: usize| format!("https://news.example/{number}");
    let links = Vec::from_iter((0..=2 * MAX_GENERATION_ENTRIES).map(link));
    flow.note_text(&links.join(" "), &[mail()], "mail.example");
    assert_eq!([visit_asks(&flow, &link(0)), visit_asks(&flow, &link(MAX_GENERATION_ENTRIES))], [true, false]);
}

#[test]
fn once_the_agent_has_supplied_too_much_no_later_link_is_copied() {
    let mut flow = after_private_read();
    let text = "a ".repeat(1000);
    for _ in 0..=MAX_SUPPLIED_BYTES / text.len() {
        type_into_mail(&mut flow, &text);
    }
    flow.note_text("https://news.example/later", &[mail()], "mail.example");
    assert!(visit_asks(&flow, "https://news.example/later"));
}

#[test]
fn a_source_for_which_there_is_no_room_still_needs_approval() {
    let mut flow = after_private_read();
    for number in 0..MAX_PRIVATE_SOURCES {
        flow.note_private(Source::Upstream(number.to_string()));
    }
    flow.approve_for_session(&visit(&flow, "https://news.example/a"));
    assert!(!visit_asks(&flow, "https://news.example/a"));
    flow.note_private(Source::Data);
    assert!(visit_asks(&flow, "https://news.example/a"));
}

#[test]
fn an_approved_sink_is_listed_until_it_is_withdrawn() {
    let mut flow = after_private_read();
    flow.approve_for_session(&visit(&flow, "https://news.example/a"));
    assert_eq!(flow.approved_sinks(), [(Sink::site(&host("news.example")), "mail.example".to_owned())]);
    flow.withdraw_sink("news.example");
    assert!(visit_asks(&flow, "https://news.example/a"));
}

#[test]
fn a_script_that_the_operator_was_not_shown_is_confined_to_the_sites_of_those_that_were() {
    let sites = |site: &str| vec![site.parse().unwrap()];
    let script = |flow: &Flow, code: &str, site: &str| {
        review(flow, &Outbound::Script(sites(site)), ToolPolicy::ACTS, json!({"script": code}))
    };
    let mut flow = new_flow();
    flow.approve_for_session(&script(&flow, "shown()", "news.example"));
    assert_eq!(flow.reach_of_script(&script(&flow, "shown()", "news.example")), Reach::Sites(sites("news.example")));
    assert_eq!(flow.reach_of_script(&script(&flow, "other()", "mail.example")), Reach::Confined(sites("news.example")));
}

#[test]
fn a_script_is_meant_for_the_allowed_sites_that_it_names_or_else_for_all() {
    let sites = |text: &str| list_sites(&script_sites([text], Some(&host("mail.example")), &network()));
    assert_eq!(sites("go('https://a.blog.example/x'); go('other.example'); item.id"), "a.blog.example, mail.example");
    assert_eq!(sites("go(item.data.url)"), "mail.example, news.example, *.blog.example");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn nothing_can_be_added_to_a_copied_link(added in "[a-zA-Z0-9/?#&=%_~-]{1,12}") {
        let mut flow = after_private_read();
        flow.note_text("https://news.example/a?b=1", &[mail()], "mail.example");
        let url = format!("https://news.example/a?b=1{added}");
        prop_assert!(visit_asks(&flow, &url));
    }

    #[test]
    fn a_link_typed_in_any_pieces_is_not_copied(data in "[a-z0-9]{1,30}", size in 1..40_usize) {
        let mut flow = after_private_read();
        let link = format!("https://news.example/{data}");
        for piece in link.as_bytes().chunks(size) {
            type_into_mail(&mut flow, str::from_utf8(piece).unwrap());
        }
        flow.note_text(&link, &[Source::Upstream("mail".to_owned())], "a draft");
        prop_assert!(visit_asks(&flow, &link));
    }

    #[test]
    fn any_text_can_be_read_and_sent(text in r"(\PC|https://|@|\.|%|[0-9]{4} ){0,60}") {
        let mut flow = after_private_read();
        flow.note_text(&text, &[mail()], "mail.example");
        let shown = review(&flow, &bank(), ToolPolicy::ACTS, json!({"to": text, "url": text}));
        prop_assert_eq!(flow.objects_to(&shown), !flow.explain(&shown).reason.is_empty());
    }
}
