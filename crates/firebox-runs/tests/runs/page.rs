use firebox_runs::Runs;
use firebox_runs::page::Page;
use tempfile::tempdir;

use crate::write;

#[test]
fn names_and_values_stay_text_and_can_be_searched_for() {
    let (root, hostile) = (tempdir().unwrap(), "<script>alert(1)<!--");
    for (run, value) in [(hostile, hostile), ("größe_1", "b")] {
        write(
            &root,
            &format!("{run}/metrics.csv"),
            format!("step,</script>{hostile}\n1,1\n2,{hostile}\n"),
        );
        write(&root, &format!("{run}/hparams.json"), format!(r#"{{"{hostile}":"{value}"}}"#));
    }
    let page = Page::of(Runs::find(root.path()).unwrap()).to_string();
    assert!(!page.contains("<script>alert") && !page.contains("<!--") && !page.contains("http"));
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(
        page.contains("<td>&lt;script&gt;alert(1)&lt;!--</td>")
            && page.contains("<td>größe_1</td>")
    );
}

#[test]
fn many_points_make_a_small_page_that_has_their_spike() {
    let root = tempdir().unwrap();
    let rows = (0..200_000)
        .map(|step| format!("{step},{}\n", if step == 123_457 { 4242 } else { step % 10 }));
    write(&root, "metrics.csv", "step,loss\n".to_owned() + &String::from_iter(rows));
    let page = Page::of(Runs::find(root.path()).unwrap()).to_string();
    assert!(
        page.len() < 60_000 && page.contains(",123457,") && page.contains(",4242.0,"),
        "{}",
        page.len()
    );
}
