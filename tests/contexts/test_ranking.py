def test_the_plain_call_comes_first_among_the_thousands_of_aws(local_world):
    best = {
        "http request": "ctx.fetch",
        "wait": "ctx.streams.wait",
        "wait some milliseconds": "ctx.sleep",
        "read a file": "ctx.workspace.readFile",
        "list s3 buckets": "ctx.aws.s3.listBuckets",
        "delete an object": "ctx.aws.s3.deleteObject",
    }

    def search(words):
        return [each["call"] for each in local_world.ok("GET", "/search", words=words)["matches"]]

    assert {words: search(words)[0] for words in best} == best
    assert search("the xylophone") == []
