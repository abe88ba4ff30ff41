"""A valid project that uses nearly every key. Its remotes are named, and never called."""

from textwrap import dedent

_FILES = {
    "skillpin.yaml": """
        packs: [skill_packs]
        flows: flows
        durability: normal
        record: summary
        retention: 7d
        disable: [std/write_text]
        agent_skills: {team: team}
        mcp:
          local: {command: [no-such-server, 1], env: {A: "${{ env.UNSET | default('a') }}"}, cwd: ., timeout: 30s, concurrency: 5}
          line: {command: no-such-server --flag "a b"}
          web: {url: "http://unused.invalid/mcp", transport: http, headers: {X-Key: "k"}}
        a2a: {analyst: {url: "http://unused.invalid", retry: {attempts: 2, backoff: 1s, max_backoff: 2s, on: [timeout]}}}
        http: {mes: {url: "http://u:p@unused.invalid:80/a?b=c", retry: 2, rate: 10/s, timeout: 5}}
        models: {default: {model: m, base_url: "http://unused.invalid/v1", api_key: k, concurrency: 4, rate: 1/2s, price: {input: 1, output: 2}}}
        alerts: {failure_rate: 5%, p95: 15s, min_calls: 3}
        events: {prefix: shop, concurrency: 2}
    """,
    "team/notes/SKILL.md": """
        ---
        name: notes
        description: Take notes.
        license: MIT
        allowed-tools: Read
        metadata: {version: 1.2.0, author: Somebody}
        ---

        Write {{x}} down.
    """,
    "skill_packs/demo/pack.yaml": """
        name: demo
        version: 1.0.0
        description: A pack.
        types:
          Card: {type: object, properties: {title: string, tags: "string[]", due: {type: string, format: date}}, required: [title]}
          Tree: {type: object, properties: {children: "Tree[]", leaf: {anyOf: [Card, null]}}}
          Size: {enum: [small, large]}
    """,
    "skill_packs/demo/count/skill.yaml": """
        name: count
        version: 1.0.0
        description: Count words.
        when: You need a length.
        python: code.py:main
        inputs:
          text: {type: string, pattern: "[a-z]", examples: [a]}
          least: {type: integer, minimum: 1, default: 1}
          card: {type: Card, default: null}
          pair: {type: array, prefixItems: [{$ref: "#/$defs/N"}], $defs: {N: integer}, optional: true}
        outputs:
          words: integer
          longest: {type: [string, null]}
          tree: {type: Tree, optional: true}
        checks:
          - {that: outputs.words >= 0, message: "Got ${{ outputs.words }}.", severity: warn}
        examples:
          - {name: two, with: {text: to be}, outputs: {words: 2}}
        timeout: 30s
        retry: {attempts: 2, backoff: 1ms, max_backoff: 1ms, on: [DOWN]}
        breaker: {failures: 5, reset: 30s}
        concurrency: 4
        budget: {tokens: 100}
        requires: [std/chunk@1.0.0]
    """,
    "skill_packs/demo/count/code.py": """
        from datetime import date
        from typing import NotRequired, TypedDict

        class Card(TypedDict):
            title: str

        def main(text: str, least: int = 1, card: dict | None = None, pair: list = ()) -> dict:
            return {"words": len(text.split()), "longest": None}
    """,
    "skill_packs/demo/judge/skill.yaml": "{name: judge, version: 1.0.0, python: 'code.py:main', inputs: {n: {}}, outputs: {ok: boolean, message: string}}",
    "skill_packs/demo/judge/code.py": "async def main(n): return {'ok': True, 'message': ''}",
    "skill_packs/demo/twice/skill.yaml": """
        name: twice
        version: 1.0.0
        flow: flow.yaml
        deprecated: Use count.
        inputs: {text: string}
        outputs: {words: integer}
    """,
    "skill_packs/demo/twice/flow.yaml": """
        steps:
          first: {uses: demo/count@1.0.0, with: {text: "${{ inputs.text }} ${{ inputs.text }}"}}
        outputs: {words: "${{ steps.first.outputs.words }}"}
    """,
    "skill_packs/demo/get/skill.yaml": """
        name: get
        version: 1.0.0
        http: {service: mes, method: POST, path: "/batch/{id}", query: [page], errors: {timeout: SLOW, 5xx: DOWN}}
        rename: {page: page-number}
        result: {state: "${{ response.batch.state }}"}
        inputs: {id: string, page: {type: integer, default: 1}}
        outputs: {state: string}
    """,
    "skill_packs/demo/tool/skill.yaml": "name: tool\nversion: 1.0.0\nmcp: {server: line, tool: now, rename: {zone: tz}}\ninputs: {zone: string}\noutputs: {time: string}",
    "skill_packs/demo/agent/skill.yaml": "name: agent\nversion: 1.0.0\na2a: {agent: analyst, skill: s, version: 1.0.0}\ninputs: {text: string}\noutputs: {text: string}",
    "skill_packs/demo/say/skill.yaml": """
        name: say
        version: 1.0.0
        prompt: prompt.md
        model: default
        tools: [demo/count@1.0.0]
        max_turns: 3
        max_result: 100
        inputs: {text: string, cards: "Card[]"}
        outputs: {size: Size}
    """,
    "skill_packs/demo/say/prompt.md": "Size up {{ inputs.text }}.\n{% for card in inputs.cards %}- {{ card.title | upper }}\n{% endfor %}",
    "flows/main.yaml": """
        name: main
        description: A flow.
        concurrency: 2
        timeout: 1m
        budget: {tokens: 10}
        on: {event: order.paid, with: {text: "${{ event.payload.text }}"}}
        inputs:
          text: string
          card: {type: object, properties: {title: string, tags: "string[]"}, required: [title], default: {title: a, tags: [b]}}
          size: {enum: [small, large], default: small}
        steps:
          first:
            uses: demo/count@1.0.0
            with: {text: "${{ inputs.text }}", card: "${{ inputs.card }}"}
            retry: 2
            timeout: 10s
            checks: [{uses: demo/judge@1.0.0, with: {n: "${{ outputs.words }}"}}, {that: outputs.words > 0}]
            fallback: {outputs: {words: 0, longest: null}}
          each:
            uses: demo/twice@1.0.0
            needs: [first]
            for_each: ${{ inputs.text | split }}
            if: index < 5 and inputs.size == 'small'
            with: {text: "${{ item }}"}
            min_success: 0.5
            concurrency: 2
            on_failure: continue
          again:
            uses: demo/count@1.0.0
            with: {text: "a ${{ previous.words | default(0) }}"}
            repeat: {until: outputs.words > 1, max: 2}
            fallback: {uses: demo/count@1.0.0}
            approve: Count ${{ inputs.text }}?
            at_most_once: true
          last: {uses: std/chunk@1.0.0, with: {text: "${{ steps.again.status }}", size: 3}, always: true, fallback: keep}
        outputs:
          words: ${{ steps.each.outputs | map(attribute='words') | sum }}
          all: {first: ["${{ steps.first.outputs.words }}"], id: "${{ run.id }}"}
        examples:
          - {with: {text: a}, answers: {again: true}, mock: {first: {outputs: {words: 1, longest: a}}, each: {error: DOWN}}, outputs: {words: null}}
    """,
}
FILES = {name: dedent(text).lstrip("\n") for name, text in _FILES.items()}
