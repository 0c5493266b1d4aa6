//! Django's admin, at the default settings.

use guichet_testkit::{Django, wait_until};
use serde_json::json;

use super::with_operator;
use crate::harness::{Client, Setup, has, lacks, ref_of};

async fn click(client: &Client, line: &str) -> String {
    client.ok("click", json!({"ref": ref_of(&client.snapshot().await, line)})).await
}

async fn sign_in(client: &Client, django: &Django) {
    client.go(&django.url("/admin/")).await;
    client.type_text("#id_username", Django::USER).await;
    client.ok("fill_secret", json!({"selector": "#id_password", "name": "DJANGO_PASSWORD", "submit": true})).await;
    client.ok("wait_for", json!({"text": "Site administration"})).await;
}

async fn put_user_in_new_group(client: &Client, django: &Django) {
    client.go(&django.url("/admin/auth/user/2/change/")).await;
    client.type_text("#id_first_name", "Zoë").await;
    client.ok("set_checked", json!({"selector": "#id_is_staff", "checked": true})).await;
    has(click(client, "Add another group").await, "New tab t2");
    client.ok("tab_select", json!({"tab": "t2"})).await;
    client.type_text("#id_name", "Packers").await;
    click(client, "button \"Save\"").await;
    client.ok("tab_select", json!({"tab": "t1"})).await;
    client.ok("wait_for", json!({"selector": "#id_groups_to:has(option)"})).await;
    click(client, "button \"Save\"").await;
    client.ok("wait_for", json!({"text": "The user \"zoe\" was changed successfully"})).await;
}

#[tokio::test]
async fn a_user_is_put_in_a_group_that_is_made_in_the_popup_of_djangos_admin() {
    let django = Django::start().await;
    django.query("[User.objects.create_user(name) for name in ['zoe', 'pat']]");
    wait_until("Django's port", async || Client::new(django.port).is_listening().await).await;
    let host = format!("localhost:{}", django.port);
    let server = Setup::new("", &[&host]).serve().await;
    server.set_secret("DJANGO_PASSWORD", Django::PASSWORD, &[&host]).await;
    let client = server.client();

    let task = async {
        sign_in(&client, &django).await;
        put_user_in_new_group(&client, &django).await;
    };
    with_operator(&server, task).await;

    let stored = django.query("list(User.objects.filter(username='zoe').values_list('first_name', 'groups__name'))");
    assert_eq!(stored, "[('Zoë', 'Packers')]");
    // The sidebar is a table too, and the last column is an icon.
    let table = client.ok_without_arguments("get_table").await;
    has(&table, r#""USERNAME","EMAIL ADDRESS","FIRST NAME","LAST NAME","STAFF STATUS"]"#);
    has(&table, "[\"[ ]\",\"pat\",\"-\",\"-\",\"-\",\"False\"]\n[\"[ ]\",\"zoe\",\"-\",\"Zoë\",\"-\",\"True\"]");
    has(client.ok_without_arguments("get_markdown").await, "| [ ] | [zoe](/admin/auth/user/2/change/) |");
    lacks(server.text_of_all_files(), Django::PASSWORD);
}
