use crate::Place;

#[test]
fn a_kept_tensor_with_its_graph_is_one_warning_on_each_rank() {
    let place = Place::new();
    let alone = place.train("out=a fault=leak epochs=24");
    alone.assert(
        0,
        &["the process's memory keeps growing: by", "a kept tensor that holds its graph"],
    );
    assert_eq!(alone.err.matches("keeps growing").count(), 1, "{}", alone.err);
    place
        .train("out=b fault=leak epochs=24 shared=true")
        .assert(0, &["on rank 0: by", "on rank 1: by"]);
}

#[test]
fn the_warnings_remedy_helps() {
    let answer = Place::new().train("out=run fault=detached epochs=24");
    assert!(answer.code == Some(0) && !answer.err.contains("warning"), "{}", answer.err);
}
