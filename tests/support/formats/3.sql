BEGIN TRANSACTION;
CREATE TABLE approvals (
        id TEXT PRIMARY KEY,
        write_id INTEGER NOT NULL REFERENCES outbox,
        state TEXT NOT NULL CHECK (state IN ('open', 'approved', 'used', 'rejected', 'void', 'expired')),
        digest TEXT NOT NULL,
        request_id INTEGER NOT NULL REFERENCES outbox,
        expires_at INTEGER NOT NULL,
        by TEXT,
        cause TEXT,
        reason TEXT NOT NULL,
        draft TEXT NOT NULL
    ) STRICT;
CREATE TABLE blocked_hosts (
        project TEXT NOT NULL,
        host TEXT NOT NULL,
        port INTEGER NOT NULL,
        worker TEXT NOT NULL REFERENCES workers,
        directive_id INTEGER NOT NULL REFERENCES directives,
        PRIMARY KEY (project, host, port, worker)
    ) STRICT;
CREATE TABLE candidates (
        node_id TEXT PRIMARY KEY,
        repo_id INTEGER NOT NULL REFERENCES repos,
        number INTEGER NOT NULL,
        unit TEXT NOT NULL,
        digest TEXT NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('pending', 'admitted', 'ignored', 'skipped', 'refused')),
        candidate TEXT NOT NULL
    ) STRICT;
INSERT INTO "candidates" VALUES('IssueComment_4294967298',1003,1,'IssueComment_4294967298','733f555e8c228b3fd4e2770fac070343','admitted','{"subject":{"kind":"comment","id":4294967298,"node_id":"IssueComment_4294967298"},"thread":{"repo_id":1003,"number":1},"thread_node_id":"Issue_4294967296","on_pull_request":false,"thread_author_id":1005,"unit":"IssueComment_4294967298","author_id":1002,"via_app":null,"published":1798898503,"digest":"733f555e8c228b3fd4e2770fac070343","body_digest":"05343e9845302eb730fa9d18ac7b28d5","was_refused":false,"url":"http://127.0.0.1:42743/Operator/nexus-home/issues/1#issuecomment-4294967298","surroundings":[],"may_stop":false,"unedited_body":null}');
INSERT INTO "candidates" VALUES('IssueComment_4294967300',1003,1,'IssueComment_4294967300','7207d1f30fcd22531fc92336497e6c03','admitted','{"subject":{"kind":"comment","id":4294967300,"node_id":"IssueComment_4294967300"},"thread":{"repo_id":1003,"number":1},"thread_node_id":"Issue_4294967296","on_pull_request":false,"thread_author_id":1005,"unit":"IssueComment_4294967300","author_id":1002,"via_app":null,"published":1798898503,"digest":"7207d1f30fcd22531fc92336497e6c03","body_digest":"a1d335bcb2f88e1f1154e29a1b966926","was_refused":false,"url":"http://127.0.0.1:42743/Operator/nexus-home/issues/1#issuecomment-4294967300","surroundings":[],"may_stop":false,"unedited_body":null}');
INSERT INTO "candidates" VALUES('IssueComment_4294967301',1003,1,'IssueComment_4294967301','86dc69b404c3b1f1dff87119df1291be','admitted','{"subject":{"kind":"comment","id":4294967301,"node_id":"IssueComment_4294967301"},"thread":{"repo_id":1003,"number":1},"thread_node_id":"Issue_4294967296","on_pull_request":false,"thread_author_id":1005,"unit":"IssueComment_4294967301","author_id":1002,"via_app":null,"published":1798898503,"digest":"86dc69b404c3b1f1dff87119df1291be","body_digest":"80cfa3e7f28dde4df64436b652230aff","was_refused":false,"url":"http://127.0.0.1:42743/Operator/nexus-home/issues/1#issuecomment-4294967301","surroundings":[],"may_stop":false,"unedited_body":null}');
INSERT INTO "candidates" VALUES('IssueComment_4294967302',1003,2,'IssueComment_4294967302','1c454c563a7fd100381a01b724933a50','admitted','{"subject":{"kind":"comment","id":4294967302,"node_id":"IssueComment_4294967302"},"thread":{"repo_id":1003,"number":2},"thread_node_id":"Issue_4294967297","on_pull_request":false,"thread_author_id":1005,"unit":"IssueComment_4294967302","author_id":1002,"via_app":null,"published":1798898503,"digest":"1c454c563a7fd100381a01b724933a50","body_digest":"4a801232e7072ed7a238fbbb0630c6eb","was_refused":false,"url":"http://127.0.0.1:42743/Operator/nexus-home/issues/2#issuecomment-4294967302","surroundings":[],"may_stop":false,"unedited_body":null}');
CREATE TABLE context (
        id INTEGER PRIMARY KEY,
        directive_id INTEGER NOT NULL REFERENCES directives,
        repo_id INTEGER NOT NULL,
        number INTEGER NOT NULL,
        node_id TEXT NOT NULL,
        digest TEXT NOT NULL,
        source TEXT NOT NULL,
        text TEXT NOT NULL,
        shown INTEGER NOT NULL DEFAULT 0,
        UNIQUE (repo_id, number, node_id, digest)
    ) STRICT;
INSERT INTO "context" VALUES(1,1,1003,1,'Issue_4294967296','a68ca96bf2bfd15487d1c3c46a1c1a96','issue #1, opened by colleague','Title: A thread

Its opening post.',1);
INSERT INTO "context" VALUES(2,2,1003,1,'IssueComment_4294967298','05343e9845302eb730fa9d18ac7b28d5','comment by Operator','finished',0);
INSERT INTO "context" VALUES(3,2,1003,1,'IssueComment_4294967299','432107f317c59fe9210b83120a42367a','comment by nexus-bot[bot]','did: finished',0);
INSERT INTO "context" VALUES(4,3,1003,1,'IssueComment_4294967300','a1d335bcb2f88e1f1154e29a1b966926','comment by Operator','hold: it',0);
INSERT INTO "context" VALUES(5,4,1003,2,'Issue_4294967297','a68ca96bf2bfd15487d1c3c46a1c1a96','issue #2, opened by colleague','Title: A thread

Its opening post.',1);
CREATE TABLE coverage (
        pattern TEXT NOT NULL REFERENCES watches ON DELETE CASCADE,
        repo_id INTEGER NOT NULL REFERENCES repos,
        PRIMARY KEY (pattern, repo_id)
    ) STRICT;
INSERT INTO "coverage" VALUES('operator/nexus-home',1003);
INSERT INTO "coverage" VALUES('operator/app',1006);
CREATE TABLE days (
        day INTEGER NOT NULL,
        meter TEXT NOT NULL,
        spent INTEGER NOT NULL,
        PRIMARY KEY (day, meter)
    ) STRICT;
CREATE TABLE directives (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        repo_id INTEGER NOT NULL REFERENCES repos,
        number INTEGER NOT NULL,
        request TEXT NOT NULL,
        state TEXT NOT NULL
            CHECK (state IN ('admitted', 'waiting', 'running', 'done', 'failed', 'cancelled')),
        worker TEXT REFERENCES workers,
        attempts INTEGER NOT NULL DEFAULT 0,
        waited INTEGER NOT NULL DEFAULT 0
    , retries INTEGER NOT NULL DEFAULT 0, hold TEXT, afresh INTEGER NOT NULL DEFAULT 0, answer TEXT, stopped_by TEXT) STRICT;
INSERT INTO "directives" VALUES(1,1003,1,'{"text":"finished","commands":[],"data":[],"subjects":[{"kind":"comment","id":4294967298,"node_id":"IssueComment_4294967298"}],"url":"http://127.0.0.1:42743/Operator/nexus-home/issues/1#issuecomment-4294967298","written":[1798898503,2,4294967298]}','done','nexus-home-1',1,0,0,NULL,0,NULL,NULL);
INSERT INTO "directives" VALUES(2,1003,1,'{"text":"hold: it","commands":[],"data":[],"subjects":[{"kind":"comment","id":4294967300,"node_id":"IssueComment_4294967300"}],"url":"http://127.0.0.1:42743/Operator/nexus-home/issues/1#issuecomment-4294967300","written":[1798898503,2,4294967300]}','running','nexus-home-1',1,0,0,NULL,0,NULL,NULL);
INSERT INTO "directives" VALUES(3,1003,1,'{"text":"waiting","commands":[],"data":[],"subjects":[{"kind":"comment","id":4294967301,"node_id":"IssueComment_4294967301"}],"url":"http://127.0.0.1:42743/Operator/nexus-home/issues/1#issuecomment-4294967301","written":[1798898503,2,4294967301]}','waiting','nexus-home-1',0,1,0,NULL,0,NULL,NULL);
INSERT INTO "directives" VALUES(4,1003,2,'{"text":"unsent","commands":[],"data":[],"subjects":[{"kind":"comment","id":4294967302,"node_id":"IssueComment_4294967302"}],"url":"http://127.0.0.1:42743/Operator/nexus-home/issues/2#issuecomment-4294967302","written":[1798898503,2,4294967302]}','done','nexus-home-2',1,0,0,NULL,0,NULL,NULL);
CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        line TEXT NOT NULL
    ) STRICT;
CREATE TABLE former_names (
        repo_id INTEGER NOT NULL REFERENCES repos,
        name TEXT NOT NULL,
        PRIMARY KEY (repo_id, name)
    ) STRICT;
CREATE TABLE opened_hosts (
        project TEXT NOT NULL,
        entry TEXT NOT NULL,
        PRIMARY KEY (project, entry)
    ) STRICT;
CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT NOT NULL UNIQUE,
        repo_id INTEGER NOT NULL REFERENCES repos,
        number INTEGER NOT NULL,
        content TEXT NOT NULL,
        directive_id INTEGER REFERENCES directives,
        worker TEXT REFERENCES workers,
        marker TEXT NOT NULL,
        needs INTEGER REFERENCES outbox,
        state TEXT NOT NULL CHECK (state IN ('queued', 'sending', 'done', 'refused')),
        url TEXT,
        node_id TEXT,
        cause TEXT
    , sent_at INTEGER, tries INTEGER NOT NULL DEFAULT 0, passed_over INTEGER NOT NULL DEFAULT 0, withdrawn INTEGER NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0, was_held INTEGER NOT NULL DEFAULT 0, untold INTEGER NOT NULL DEFAULT 0) STRICT;
INSERT INTO "outbox" VALUES(1,'bdd092659202657d9956f96fadf2cd07c9db0a3b609b535909f98a427f0dffac',1003,1,'{"type":"reaction","subject":{"kind":"comment","id":4294967298,"node_id":"IssueComment_4294967298"},"content":"eyes"}',1,NULL,'790503cfa0270c8d70804c75701db49a',NULL,'done',NULL,NULL,NULL,1798898503,1,0,0,0,0,0);
INSERT INTO "outbox" VALUES(2,'76e0eadf49e4412194b523a953abc80235f2563cb83c5702d3ff5773ad63d517',1003,1,'{"type":"comment","body":"did: finished"}',1,'nexus-home-1','97d7f6296a6cabd2397545cdf81035af',NULL,'done','http://127.0.0.1:42743/Operator/nexus-home/issues/1#issuecomment-4294967299','IssueComment_4294967299',NULL,1798898503,1,0,0,0,0,0);
INSERT INTO "outbox" VALUES(3,'257596d6b2d77f8ccab4e9ec5fc8bde864078eabf4158e4a00eabc0fd988d032',1003,1,'{"type":"reaction","subject":{"kind":"comment","id":4294967298,"node_id":"IssueComment_4294967298"},"content":"rocket"}',1,NULL,'d38caec064f49df5a3c858daf5918dd5',2,'done',NULL,NULL,NULL,1798898503,1,0,0,0,0,0);
INSERT INTO "outbox" VALUES(4,'0ea725462810e68ac0641f5b59f91d3ac6a30b96627741cad43cabee3da830e5',1003,1,'{"type":"reaction","subject":{"kind":"comment","id":4294967300,"node_id":"IssueComment_4294967300"},"content":"eyes"}',2,NULL,'1d5abb6329451188800dffc62d6a76cf',NULL,'done',NULL,NULL,NULL,1798898503,1,0,0,0,0,0);
INSERT INTO "outbox" VALUES(5,'c9a1ab7e7cc17c28818bfdabf4e83bb9592cbec873c1e8c50f76ad13abe5bc67',1003,1,'{"type":"reaction","subject":{"kind":"comment","id":4294967301,"node_id":"IssueComment_4294967301"},"content":"eyes"}',3,NULL,'a5d3392c96d1f9c195de8454141bd137',NULL,'done',NULL,NULL,NULL,1798898503,1,0,0,0,0,0);
INSERT INTO "outbox" VALUES(6,'6d58f2bbd23a82f6a36229038f3de5c57feefc4e8a50ad3bf6858aff02a3b105',1003,2,'{"type":"reaction","subject":{"kind":"comment","id":4294967302,"node_id":"IssueComment_4294967302"},"content":"eyes"}',4,NULL,'6dcf0ad7596c9b8723efbff2c745f318',NULL,'done',NULL,NULL,NULL,1798898503,1,0,0,0,0,0);
INSERT INTO "outbox" VALUES(7,'c5d3e1f01c8ec2c605593f7f919ff910efdd8cf784b07a5dbda310c1e3372ac6',1003,2,'{"type":"comment","body":"did: unsent"}',4,'nexus-home-2','e2f49e97e6043829f0df4e5a5c78b682',NULL,'queued',NULL,NULL,NULL,1798898503,1,0,0,0,0,0);
INSERT INTO "outbox" VALUES(8,'10e346df54b74c4436602e30bc0e966838c59c3cd757754736020b4eb749719d',1003,2,'{"type":"reaction","subject":{"kind":"comment","id":4294967302,"node_id":"IssueComment_4294967302"},"content":"rocket"}',4,NULL,'a3ca8a0c5771d700c33fc3dd50e0768d',7,'queued',NULL,NULL,NULL,NULL,0,0,0,0,0,0);
CREATE TABLE purses (
        worker TEXT NOT NULL REFERENCES workers,
        meter TEXT NOT NULL,
        spent INTEGER NOT NULL,
        granted INTEGER NOT NULL,
        exempt_to INTEGER NOT NULL,
        reserved INTEGER NOT NULL,
        PRIMARY KEY (worker, meter)
    ) STRICT;
CREATE TABLE repos (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        installation INTEGER NOT NULL,
        is_control INTEGER NOT NULL,
        watched_since INTEGER,  -- NULL: no longer watched
        cursor INTEGER NOT NULL DEFAULT 0,
        last_directive INTEGER NOT NULL DEFAULT 0
    ) STRICT;
INSERT INTO "repos" VALUES(1003,'Operator/nexus-home',1004,1,1798898503,1798898503,4);
INSERT INTO "repos" VALUES(1006,'Operator/app',1004,0,1798898503,0,0);
CREATE TABLE set_aside (
        digest TEXT PRIMARY KEY,
        source TEXT NOT NULL,
        cause TEXT NOT NULL,
        payload BLOB NOT NULL
    ) STRICT;
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
INSERT INTO "settings" VALUES('host','"127.0.0.1"');
INSERT INTO "settings" VALUES('identity','{"operator_id":1002,"operator_login":"Operator","operator_name":"Operator","bot_id":1001,"bot_slug":"nexus-bot"}');
INSERT INTO "settings" VALUES('log head','{"seq":32,"hash":"52e8eb6830b615e97b25b97f541bfa7f44ab58b11c83d1a1fc825edc92aa005e"}');
INSERT INTO "settings" VALUES('rate limits','[{"installation":1004,"limit":"secondary","until":1798898504.7104251,"strikes":0}]');
CREATE TABLE threads (
        repo_id INTEGER NOT NULL REFERENCES repos,
        number INTEGER NOT NULL,
        is_pull INTEGER NOT NULL,
        worker TEXT REFERENCES workers,
        context_at INTEGER NOT NULL DEFAULT 0, is_closed INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (repo_id, number)
    ) STRICT;
INSERT INTO "threads" VALUES(1003,1,0,'nexus-home-1',1798898503,0);
INSERT INTO "threads" VALUES(1003,2,0,'nexus-home-2',1798898503,0);
CREATE TABLE watches (pattern TEXT PRIMARY KEY, since INTEGER NOT NULL) STRICT;
INSERT INTO "watches" VALUES('operator/nexus-home',1798898503);
INSERT INTO "watches" VALUES('operator/app',1798898503);
CREATE TABLE workers (
        name TEXT PRIMARY KEY,
        repo_id INTEGER NOT NULL REFERENCES repos,
        number INTEGER NOT NULL,
        agent TEXT NOT NULL,
        branch TEXT,
        conversation TEXT
    , meter TEXT NOT NULL DEFAULT 'usd', active_at INTEGER NOT NULL DEFAULT 0, knows_private INTEGER NOT NULL DEFAULT 0) STRICT;
INSERT INTO "workers" VALUES('nexus-home-1',1003,1,'puppet',NULL,'536cbab9-af92-4653-830a-cf3616148a20','usd',1798898503,0);
INSERT INTO "workers" VALUES('nexus-home-2',1003,2,'puppet',NULL,'fce7bc97-d052-4c71-b378-2f824ce65550','usd',1798898503,0);
CREATE INDEX candidates_pending ON candidates (repo_id, number) WHERE state = 'pending';
CREATE INDEX candidates_by_unit ON candidates (unit);
CREATE INDEX threads_by_worker ON threads (worker);
CREATE INDEX directives_by_state ON directives (state, worker);
CREATE INDEX outbox_open ON outbox (repo_id, number) WHERE state IN ('queued', 'sending');
CREATE INDEX outbox_by_directive ON outbox (directive_id);
CREATE INDEX outbox_by_worker ON outbox (worker);
CREATE INDEX outbox_by_node ON outbox (node_id);
CREATE INDEX directives_by_stop ON directives (stopped_by) WHERE stopped_by IS NOT NULL;
CREATE INDEX outbox_by_time ON outbox (sent_at);
CREATE INDEX outbox_pushes ON outbox (worker) WHERE content ->> 'type' = 'pull_request';
CREATE INDEX context_unshown ON context (repo_id, number) WHERE NOT shown;
CREATE INDEX outbox_untold ON outbox (worker) WHERE untold;
CREATE UNIQUE INDEX approvals_live ON approvals (write_id) WHERE state IN ('open', 'approved');
CREATE INDEX approvals_by_state ON approvals (state);
CREATE TRIGGER repos_renamed AFTER UPDATE OF name ON repos WHEN old.name != new.name BEGIN
        INSERT INTO former_names SELECT old.id, old.name
        WHERE (old.id, old.name) NOT IN (SELECT repo_id, name FROM former_names);
    END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',32);
INSERT INTO "sqlite_sequence" VALUES('directives',4);
INSERT INTO "sqlite_sequence" VALUES('outbox',8);
COMMIT;
PRAGMA user_version = 3;
