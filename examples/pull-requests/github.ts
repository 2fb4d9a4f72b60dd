type PullRequest = { branch: string; title: string; body?: string };

export default () => {
  const api = "${env:GITHUB_API_URL:-https://api.github.com}/repos/${env:PULLS_REPOSITORY}";
  const base = "${env:PULLS_BASE:-main}";
  return {
    async openPullRequest({ branch, title, body }: PullRequest): Promise<string> {
      const response = await fetch(`${api}/pulls`, {
        method: "POST",
        headers: {
          authorization: 'Bearer getSecret("GITHUB")',
          "content-type": "application/json",
        },
        body: JSON.stringify({ head: branch, base, title, body, draft: true }),
      });
      if (!response.ok) {
        throw new Error(`GitHub answered ${response.status}: ${await response.text()}`);
      }
      return (await response.json()).html_url;
    },
  };
};
