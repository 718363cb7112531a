//! Severities, and the receivers that choose by them.

use serde_json::{Value, json};

use crate::fixture::{Mock, Patient, SECRET, free_address, until};
use crate::site::{Site, listening};

fn fields(mock: &Mock, pointers: &[&str]) -> Vec<Value> {
    let row = |body: Value| Value::from_iter(pointers.iter().map(|it| body.pointer(it).cloned()));
    mock.calls().into_iter().map(|it| row(it.body)).collect()
}

#[tokio::test]
async fn a_fault_that_is_not_healed_pages_once_and_each_receiver_gets_what_it_chose() {
    let (mut site, smtp, patient) = (Site::new(), free_address(), Patient::start().await);
    site.run(
        "smtp",
        &format!(
            "exec python3 -m aiosmtpd --nosetuid --listen {smtp} -c aiosmtpd.handlers.Mailbox mail"
        ),
    );
    listening(smtp).await;
    let [pager, teams, all, other] = [
        Mock::start([]).await,
        Mock::start([]).await,
        Mock::start([]).await,
        Mock::start([]).await,
    ];
    site.daemon.environment.push(("TEST_SECRET", SECRET.into()));
    site.daemon.configure(&format!(
        "mode = 'auto'\ndashboard_url = 'https://sre.example'\n{}restart = {{ command = ['true'] }}
         [policy]\npatience = '2s'\nverify = '3s'\nmax_attempts = 1
         [[notify]]\nkind = 'pagerduty'\nurl = 'http://{}'\nrouting_key_env = 'TEST_SECRET'
         [[notify]]\nkind = 'teams'\nurl = 'http://{}'\nseverity = 'page'\nservices = ['w*']
         [[notify]]\nkind = 'webhook'\nurl = 'http://{}'
         [[notify]]\nkind = 'webhook'\nurl = 'http://{}'\nservices = ['db']
         [[notify]]\nkind = 'email'\nurl = 'smtp://{smtp}'\nfrom = 'sre@shop.example'\nto = ['ops@shop.example']",
        patient.watched(), pager.address, teams.address, all.address, other.address
    ));
    site.daemon.launch().await;
    patient.fall_ill(&site.daemon).await;
    until("the page", async || {
        pager
            .calls()
            .pop()
            .zip(teams.calls().pop())
            .zip(all.calls().get(1).cloned())
    })
    .await;
    site.until_sh("grep -qs 'Subject: .page. Incident 1' mail/new/* && grep -q 'X-RcptTo: ops@shop.example' mail/new/*").await;
    std::fs::remove_file(patient.fault()).unwrap();
    until("its end", async || pager.calls().get(1).cloned()).await;

    assert_eq!(
        fields(&all, &["/event", "/severity"]),
        [json!(["opened", "info"]), json!(["gave_up", "page"])]
    );
    let text = all.calls()[1].body["text"].to_string();
    for part in [
        "Cause: ",
        "Affected: web",
        "Done: restart of web (it did not help)",
        "sre-daemon retry 1",
        "https://sre.example/#/incidents/1",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    let key = pager.calls()[0].body["dedup_key"].clone();
    assert_eq!(
        fields(
            &pager,
            &[
                "/event_action",
                "/routing_key",
                "/dedup_key",
                "/payload/severity"
            ]
        ),
        [
            json!(["trigger", SECRET, key, "critical"]),
            json!(["resolve", SECRET, key, null])
        ]
    );
    let card = fields(
        &teams,
        &[
            "/attachments/0/content/type",
            "/attachments/0/content/actions/0/url",
        ],
    );
    assert_eq!(
        card,
        [json!(["AdaptiveCard", "https://sre.example/#/incidents/1"])]
    );
    assert!(other.calls().is_empty());

    let checked = site.daemon.says(&["check", "--notify"]).await;
    assert_eq!(
        checked.matches("took a test notice").count(),
        5,
        "{checked}"
    );
    assert_eq!(
        fields(&pager, &["/event_action"])[2..],
        [json!(["trigger"]), json!(["resolve"])]
    );
    assert!(site.sh("grep -qs 'This is a test' mail/new/*"));
    site.control("kill", "smtp");
    let failed = site.daemon.cli(&["check", "--notify"]).await;
    assert!(
        !failed.status.success()
            && String::from_utf8_lossy(&failed.stdout).contains("FAIL  email 5")
    );
}
