CREATE TABLE public.callwarden_entries (
    run bigint NOT NULL,
    "position" integer NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.callwarden_format (
    version integer NOT NULL
);
CREATE TABLE public.callwarden_links (
    name text NOT NULL,
    reply text NOT NULL,
    operation bigint NOT NULL
);
CREATE TABLE public.callwarden_operations (
    seq bigint NOT NULL,
    id text NOT NULL,
    revision integer NOT NULL,
    state text NOT NULL,
    until double precision,
    updated double precision NOT NULL,
    tenant text NOT NULL,
    owner text NOT NULL,
    run text NOT NULL,
    subject text,
    equal text NOT NULL,
    thread text,
    identity text,
    keyed smallint NOT NULL,
    rank bigint,
    untold smallint NOT NULL,
    body text NOT NULL,
    CONSTRAINT callwarden_known_state CHECK ((state = ANY (ARRAY['awaiting_approval'::text, 'approved'::text, 'running'::text, 'unknown'::text, 'failed'::text, 'succeeded'::text, 'denied'::text, 'expired'::text]))),
    CONSTRAINT callwarden_lapses CHECK (((state = ANY (ARRAY['awaiting_approval'::text, 'approved'::text, 'running'::text])) = (until IS NOT NULL))),
    CONSTRAINT callwarden_untold_success CHECK (((untold = 0) OR (state = 'succeeded'::text)))
);
CREATE SEQUENCE public.callwarden_operations_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.callwarden_operations_seq_seq OWNED BY public.callwarden_operations.seq;
CREATE TABLE public.callwarden_runs (
    seq bigint NOT NULL,
    run text NOT NULL,
    tenant text NOT NULL,
    owner text NOT NULL,
    conversation text,
    status text,
    holder text,
    until double precision NOT NULL,
    updated double precision NOT NULL,
    body text NOT NULL
);
CREATE SEQUENCE public.callwarden_runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.callwarden_runs_seq_seq OWNED BY public.callwarden_runs.seq;
ALTER TABLE ONLY public.callwarden_operations ALTER COLUMN seq SET DEFAULT nextval('public.callwarden_operations_seq_seq'::regclass);
ALTER TABLE ONLY public.callwarden_runs ALTER COLUMN seq SET DEFAULT nextval('public.callwarden_runs_seq_seq'::regclass);
INSERT INTO public.callwarden_entries VALUES (1, 0, '[{"type":"start","api":"responses","prompt":[{"role":"user","content":"Salut."}]}]');
INSERT INTO public.callwarden_entries VALUES (1, 1, '[{"type":"reply","items":[{"type":"message","id":"msg_resp_1","role":"assistant","content":[{"type":"output_text","text":"Bonjour.","annotations":[],"logprobs":[]}],"status":"completed"}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}},{"type":"end","status":"completed"}]');
INSERT INTO public.callwarden_entries VALUES (2, 0, '[{"type":"start","api":"responses","prompt":[{"role":"user","content":"Rembourse-moi."}]}]');
INSERT INTO public.callwarden_entries VALUES (2, 1, '[{"type":"reply","items":[{"type":"function_call","id":"fc_resp_2_0","call_id":"call_2_1","name":"setter","arguments":"{\"order_id\": \"V\", \"amount\": \"5\"}","status":"completed"},{"type":"function_call","id":"fc_resp_2_1","call_id":"call_2_2","name":"guarded","arguments":"{\"order_id\": \"responses\", \"amount\": \"9\"}","status":"completed"}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}}]');
INSERT INTO public.callwarden_entries VALUES (2, 2, '[{"type":"results","results":[{"tool":"setter","status":"succeeded","output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","operation_id":"op_0cb4a082f491ba4b5cf03d4843bf9df8","write":true},{"tool":"guarded","status":"awaiting_approval","output":"{\"ok\":false,\"error\":{\"code\":\"APPROVAL_REQUIRED\",\"message\":\"Not done yet: a person must approve it first. Do not call it again.\",\"retryable\":false}}","code":"APPROVAL_REQUIRED","operation_id":"op_0d409a0e3097abc78d5f465d9d3e4f94","write":true}]}]');
INSERT INTO public.callwarden_entries VALUES (3, 0, '[{"type":"start","api":"chat","prompt":[{"role":"user","content":"Salut."}]}]');
INSERT INTO public.callwarden_entries VALUES (3, 1, '[{"type":"reply","items":[{"role":"assistant","content":"Bonjour."}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}},{"type":"end","status":"completed"}]');
INSERT INTO public.callwarden_entries VALUES (4, 0, '[{"type":"start","api":"chat","prompt":[{"role":"user","content":"Rembourse-moi."}]}]');
INSERT INTO public.callwarden_entries VALUES (4, 1, '[{"type":"reply","items":[{"role":"assistant","tool_calls":[{"id":"call_2_1","type":"function","function":{"name":"setter","arguments":"{\"order_id\": \"V\", \"amount\": \"5\"}"}},{"id":"call_2_2","type":"function","function":{"name":"guarded","arguments":"{\"order_id\": \"chat\", \"amount\": \"9\"}"}}]}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}}]');
INSERT INTO public.callwarden_entries VALUES (4, 2, '[{"type":"results","results":[{"tool":"setter","status":"succeeded","output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","operation_id":"op_daeb89de496deb6f526f60b68ea4bf03","write":true},{"tool":"guarded","status":"awaiting_approval","output":"{\"ok\":false,\"error\":{\"code\":\"APPROVAL_REQUIRED\",\"message\":\"Not done yet: a person must approve it first. Do not call it again.\",\"retryable\":false}}","code":"APPROVAL_REQUIRED","operation_id":"op_73cca298d3c605bd7ac9de059b196526","write":true}]}]');
INSERT INTO public.callwarden_format VALUES (1);
INSERT INTO public.callwarden_links VALUES ('3f51198c24e22456aa97da9c9b9653dd', '', 1);
INSERT INTO public.callwarden_links VALUES ('093f47a7d81db88ae937f942bc0969d7', '', 2);
INSERT INTO public.callwarden_links VALUES ('f157f10cc3a68a1f99f058c7c1f3bbb5', '', 3);
INSERT INTO public.callwarden_links VALUES ('8bd967b4fc9b8bb55e8abc4d48b25376', '', 4);
INSERT INTO public.callwarden_links VALUES ('017a87ed6184e616e58841e1f4ebb3c0', '', 5);
INSERT INTO public.callwarden_links VALUES ('a579c40d8df988c17c7342d9b8b4cdfe', '', 6);
INSERT INTO public.callwarden_links VALUES ('4aa6f80b0149884d438a50b2da998fdd', '', 7);
INSERT INTO public.callwarden_links VALUES ('4fe6a90cf73ee318ffc9194c11b46e64', '', 8);
INSERT INTO public.callwarden_links VALUES ('5adf358d1bef05b3597f986ef2f34bd8', '', 8);
INSERT INTO public.callwarden_links VALUES ('1b1293be13869b3ed1604730c2780c87', '', 9);
INSERT INTO public.callwarden_links VALUES ('b5152dd088a3234d01dbc4dca421bbd0', '', 9);
INSERT INTO public.callwarden_links VALUES ('ca9786bc028f0c60858a1af0b69639cf', '', 10);
INSERT INTO public.callwarden_links VALUES ('2d6baf08d07495051130752b9c0a22b7', '', 11);
INSERT INTO public.callwarden_links VALUES ('e2e403f1d8589175f0d07fffbe58fcee', '', 12);
INSERT INTO public.callwarden_links VALUES ('34861ddbadb09dd3ed748d858b044904', '', 12);
INSERT INTO public.callwarden_links VALUES ('09a4e34ff6fadc651d5338313dcc6818', '', 13);
INSERT INTO public.callwarden_links VALUES ('b7f46132b599a6a127959ff0a9b8ff1a', '', 14);
INSERT INTO public.callwarden_links VALUES ('cfd2a9583abc9811d4e0411643d21a7d', '', 14);
INSERT INTO public.callwarden_operations VALUES (1, 'op_9f0fe685ff3e6e7317b3151ed22ad751', 1, 'succeeded', NULL, 1798234315.089477, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '3d1c5db48be51ae509ad36b0f8b2b0b2', '8e1e012f022ce21916a7e06dc99a0211', 'cde8931b82bf37af4bb2479db71455e0', NULL, 'a78111ff194ab071acbdc123fb9a44c4', 1, 1, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"O-1","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-1\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"037af1f2d56b6478bbbc11e3d864eab7d9d8ff7f4619ea36810e2317af3b4643","resource":"order:O-1","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798234315.075812,"deadline":1798234345.075812,"lease":1798234345.075812,"outcome":"succeeded","ended":1798234315.089477}],"rulings":[],"created":1798234315.075812}');
INSERT INTO public.callwarden_operations VALUES (2, 'op_ce45f1554c95dbc12a8ad8bd4fef1301', 1, 'succeeded', NULL, 1798234315.128933, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '3d1c5db48be51ae509ad36b0f8b2b0b2', 'b71749ffa55467170792aa67eb14fd2d', 'ac582d300d26828f4055d046086312d9', NULL, NULL, 0, 1, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"setter","version":1,"arguments":{"order_id":"O-2","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-2\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"706f967493766a01b8a8b9031d0e43eab12297c9bfd9ed796f1cc4f0202cd721","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798234315.112065,"deadline":1798234345.112065,"lease":1798234345.112065,"outcome":"succeeded","ended":1798234315.128933}],"rulings":[],"created":1798234315.112065}');
INSERT INTO public.callwarden_operations VALUES (3, 'op_5d01bb3eb7f341d1f13b4abfe81767f6', 1, 'succeeded', NULL, 1798234315.170244, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '3d1c5db48be51ae509ad36b0f8b2b0b2', 'e69b551f2420a9442c73aade3543080b', 'd9ca4b273fd9037013cb50a24b205841', NULL, '2cc339d772a0ce949788d5bbb132f8d7', 0, 1, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"plain","version":1,"arguments":{"order_id":"O-3","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-3\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"9c4024d4ff07c527453c6b4aaf49c20d6577dbd825508529dc35fbf75a7c3371","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798234315.152207,"deadline":1798234345.152207,"lease":1798234345.152207,"outcome":"succeeded","ended":1798234315.170244}],"rulings":[],"created":1798234315.152207}');
INSERT INTO public.callwarden_operations VALUES (4, 'op_a8aa91fb03f7a8a7b779162337dc3eee', 1, 'failed', NULL, 1798234315.205313, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '3d1c5db48be51ae509ad36b0f8b2b0b2', '19d2a4c5d987c41b3a058b32c7bff56a', 'a83f6838dddf890f010b4bbe07dd5f54', NULL, 'b900f25e22d436bf5a8892a2a0ffd601', 1, 1, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"declined","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"declined\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"70ad413f6369088cb58f463bad28b75c299231c64680617b20d0b1cacd4eb073","resource":"order:declined","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":false,\"error\":{\"code\":\"DECLINED\",\"message\":\"The bank declined.\",\"retryable\":false}}","attempts":[{"started":1798234315.193371,"deadline":1798234345.193371,"lease":1798234345.193371,"outcome":"refused","ended":1798234315.205313}],"rulings":[],"created":1798234315.193371}');
INSERT INTO public.callwarden_operations VALUES (5, 'op_a1d1627b4172181cbc5362da290464f2', 1, 'unknown', NULL, 1798234315.245095, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '3d1c5db48be51ae509ad36b0f8b2b0b2', '7771f0c8489aa8a757064c64e9191925', '6db1516daef18ce44695d66c2bb9f8d8', NULL, '78c4498383626c462ea0b735fd68187f', 1, 1, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"lost-1","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"lost-1\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"9af3b1287fc819f2f6f6434d75d39187bbb2e8404968807bb483da3a19d3f576","resource":"order:lost-1","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":null,"attempts":[{"started":1798234315.225637,"deadline":1798234345.225637,"lease":1798234345.225637,"outcome":"unknown","ended":1798234315.245095}],"rulings":[],"created":1798234315.225637}');
INSERT INTO public.callwarden_operations VALUES (11, 'op_0cb4a082f491ba4b5cf03d4843bf9df8', 1, 'succeeded', NULL, 1798234315.674218, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '35e890f2d09710e4198487a9a99df579', 'f1085995f0d283ed41826fc42a7fd0f6', '998321098ed767b503e39a8cdeeff568', '4f5b2916fa4cb1520835035f43582a8a', NULL, 0, 1, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"responses-2","conversation_id":"responses","tool":"setter","version":1,"arguments":{"order_id":"V","amount":"5","tags":null},"sent":"{\"order_id\": \"V\", \"amount\": \"5\"}","fingerprint":"54f3cb5dd71aac75e371a08153b4184afc32ab70538a467a240623512c2d9971","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","attempts":[{"started":1798234315.665291,"deadline":1798234345.665291,"lease":1798234345.665291,"outcome":"succeeded","ended":1798234315.674218}],"rulings":[],"created":1798234315.665291}');
INSERT INTO public.callwarden_operations VALUES (12, 'op_0d409a0e3097abc78d5f465d9d3e4f94', 0, 'awaiting_approval', 4951834315.691987, 1798234315.691987, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '35e890f2d09710e4198487a9a99df579', '6a9be56be7aa6bb3bbb9626504f40676', '38acb31ea6b501c036b06d757903d184', '22fded36d3e03edd84917871f31384c2', 'a569f095736022cbe54be35f7221c27b', 0, NULL, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"responses-2","conversation_id":"responses","tool":"guarded","version":1,"arguments":{"order_id":"responses","amount":"9","tags":null},"sent":"{\"order_id\": \"responses\", \"amount\": \"9\"}","fingerprint":"774b8eea6425f399bf3c1516adf1bb672d7e970b62bbfbc9b529687d72eca175","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_2"],"preview":"guarded {\"order_id\": \"responses\", \"amount\": \"9\", \"tags\": null}","output":null,"attempts":[],"rulings":[],"created":1798234315.691987}');
INSERT INTO public.callwarden_operations VALUES (6, 'op_9765f5da1868dc70a0fb0d1d97fac065', 1, 'unknown', NULL, 1798234315.303698, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '32820b574197a5f7e39b63caeca949e1', 'c2ee4d982c47e3e77cc2a34e699e39ea', '65560f25ab634893ccf31febbc06f48c', 'd47e2a0ac3fe3642f34c88ed95bd813a', '70559075551ab4f34e8f06ba826083c9', 0, 1, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"doubt","conversation_id":"doubt","tool":"plain","version":1,"arguments":{"order_id":"lost-2","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"lost-2\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"581182088dd1ee186127a5e94bcc45fb772e9a9068dfacd0b68f11a0b985141d","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":null,"attempts":[{"started":1798234315.274208,"deadline":1798234345.274208,"lease":1798234345.274208,"outcome":"unknown","ended":1798234315.303698}],"rulings":[],"created":1798234315.274208}');
INSERT INTO public.callwarden_operations VALUES (7, 'op_1f2bfa4fe6f3894bae5c1f99fc77617b', 2, 'succeeded', NULL, 1798234315.363917, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '3d1c5db48be51ae509ad36b0f8b2b0b2', '96e349ef24b4e1ad407d7a017aa23bbf', '58e79bbc1540f467c041d75d7eea5572', NULL, '3be1e5b0eb0613b77c8754632509fc83', 1, 1, 1, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"lost-3","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"lost-3\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"81465104285c466a9d4c43c0f5c30d1832201ab8fb46091e7db273ff46317a7d","resource":"order:lost-3","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"id\":\"re_1\"}}","attempts":[{"started":1798234315.327384,"deadline":1798234345.327384,"lease":1798234345.327384,"outcome":"unknown","ended":1798234315.341956}],"rulings":[{"action":"resolved","by":"lead","at":1798234315.363917,"reason":null,"happened":true}],"created":1798234315.327384}');
INSERT INTO public.callwarden_operations VALUES (8, 'op_7e6468b56e478ea94cd1e9ac56f81b49', 1, 'denied', NULL, 1798234315.408128, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '3d1c5db48be51ae509ad36b0f8b2b0b2', 'e38a3daac483915b20a2476d968e48ea', 'd347e4bae24be7d4006ff8b4c1ca07cb', NULL, 'c5ff618d0028c13598e0bdf445145a00', 0, NULL, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"guarded","version":1,"arguments":{"order_id":"O-4","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-4\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"199094f447a96cfd95149726bf404a16af73fecd75511a13b73aaa9effc18703","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":"guarded {\"order_id\": \"O-4\", \"amount\": \"19.90\", \"tags\": {\"\u00e9\": 1}}","output":null,"attempts":[],"rulings":[{"action":"denied","by":"lead","at":1798234315.408128,"reason":"Trop \u00e9lev\u00e9.","happened":null}],"created":1798234315.385356}');
INSERT INTO public.callwarden_operations VALUES (9, 'op_52fefe5a610e3b57a7a716c667b770a3', 1, 'approved', 4951834315.4522915, 1798234315.452291, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '3d1c5db48be51ae509ad36b0f8b2b0b2', 'e38a3daac483915b20a2476d968e48ea', '557b02a93486510322edd7b7ae429893', NULL, '61c466a5417c0b5d90d14569d16998a4', 0, NULL, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"guarded","version":1,"arguments":{"order_id":"O-5","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-5\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"4cdf8504950ceeeb561ac636fc1fc3b5e58bc03cffbe0bff4f305841365bb9e9","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":"guarded {\"order_id\": \"O-5\", \"amount\": \"19.90\", \"tags\": {\"\u00e9\": 1}}","output":null,"attempts":[],"rulings":[{"action":"approved","by":"lead","at":1798234315.452291,"reason":null,"happened":null}],"created":1798234315.43177}');
INSERT INTO public.callwarden_operations VALUES (10, 'op_c9b84650719f2ffc099e188b2d501874', 2, 'succeeded', NULL, 1798234315.495697, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '3d1c5db48be51ae509ad36b0f8b2b0b2', '06b8015241591406da86c03310782f2c', '12476fd81c513c19a4c6bda1128dc802', NULL, NULL, 1, 1, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"O-6","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-6\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"17f3706b997249b265157b372a6c928c538bb673734c271e4c319dd1c3f5faaa","resource":"order:O-6","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798234315.47255,"deadline":1798234345.47255,"lease":1798234345.47255,"outcome":"succeeded","ended":1798234315.482036}],"rulings":[{"action":"released","by":"lead","at":1798234315.495697,"reason":null,"happened":null}],"created":1798234315.47255}');
INSERT INTO public.callwarden_operations VALUES (13, 'op_daeb89de496deb6f526f60b68ea4bf03', 1, 'succeeded', NULL, 1798234315.822707, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '4e4039ced5badc791eba256b326e4732', '4f0dee182a563cb696b2a3cb695d3495', '998321098ed767b503e39a8cdeeff568', '36868b5c6ff21ff93075dc02492f845a', NULL, 0, 1, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"chat-2","conversation_id":"chat","tool":"setter","version":1,"arguments":{"order_id":"V","amount":"5","tags":null},"sent":"{\"order_id\": \"V\", \"amount\": \"5\"}","fingerprint":"54f3cb5dd71aac75e371a08153b4184afc32ab70538a467a240623512c2d9971","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","attempts":[{"started":1798234315.808552,"deadline":1798234345.808552,"lease":1798234345.808552,"outcome":"succeeded","ended":1798234315.822707}],"rulings":[],"created":1798234315.808552}');
INSERT INTO public.callwarden_operations VALUES (14, 'op_73cca298d3c605bd7ac9de059b196526', 0, 'awaiting_approval', 4951834315.846045, 1798234315.846044, '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '4e4039ced5badc791eba256b326e4732', '13f17f105a72948f69c328ae2b651a9c', '6b756b2774c10f74eb2ccd34577e9041', '94e8fd1f29aafd7c2eba9ccc6a51ff70', '0152089477ebe0fe175a07a1f95c5072', 0, NULL, 0, '{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"chat-2","conversation_id":"chat","tool":"guarded","version":1,"arguments":{"order_id":"chat","amount":"9","tags":null},"sent":"{\"order_id\": \"chat\", \"amount\": \"9\"}","fingerprint":"548a19cff95002a1686198b4b864d8cf89fa89cdc0ecc2e409e0478f2692efbd","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_2"],"preview":"guarded {\"order_id\": \"chat\", \"amount\": \"9\", \"tags\": null}","output":null,"attempts":[],"rulings":[],"created":1798234315.846044}');
INSERT INTO public.callwarden_runs VALUES (1, '7867948e94e2f47b04a553d008bf0dcf', '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '409294a9cb7d49fd40c1b8af3467e0d4', 'completed', NULL, 1798234345.601045, 1798234315.601047, '{"tenant": "acme", "user": "ana\u00efs", "run_id": "responses-1", "conversation_id": "responses"}');
INSERT INTO public.callwarden_runs VALUES (2, '35e890f2d09710e4198487a9a99df579', '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '409294a9cb7d49fd40c1b8af3467e0d4', 'awaiting_approval', NULL, 1798234345.707656, 1798234315.70766, '{"tenant": "acme", "user": "ana\u00efs", "run_id": "responses-2", "conversation_id": "responses"}');
INSERT INTO public.callwarden_runs VALUES (3, '2dff82fda271f2626b6d9d52a1b68eb7', '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '45aec93ab2879e3504cba46eeb198aac', 'completed', NULL, 1798234345.758539, 1798234315.758542, '{"tenant": "acme", "user": "ana\u00efs", "run_id": "chat-1", "conversation_id": "chat"}');
INSERT INTO public.callwarden_runs VALUES (4, '4e4039ced5badc791eba256b326e4732', '3d696cf2653d7ce0cb6521b232c1a587', '8f13b0099e07d340c9a988f47ace36c0', '45aec93ab2879e3504cba46eeb198aac', 'awaiting_approval', NULL, 1798234345.874067, 1798234315.874069, '{"tenant": "acme", "user": "ana\u00efs", "run_id": "chat-2", "conversation_id": "chat"}');
SELECT pg_catalog.setval('public.callwarden_operations_seq_seq', 14, true);
SELECT pg_catalog.setval('public.callwarden_runs_seq_seq', 4, true);
ALTER TABLE ONLY public.callwarden_entries
    ADD CONSTRAINT callwarden_entries_pkey PRIMARY KEY (run, "position");
ALTER TABLE ONLY public.callwarden_links
    ADD CONSTRAINT callwarden_links_pkey PRIMARY KEY (name, reply);
ALTER TABLE ONLY public.callwarden_operations
    ADD CONSTRAINT callwarden_operations_id_key UNIQUE (id);
ALTER TABLE ONLY public.callwarden_operations
    ADD CONSTRAINT callwarden_operations_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.callwarden_runs
    ADD CONSTRAINT callwarden_runs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.callwarden_runs
    ADD CONSTRAINT callwarden_runs_run_key UNIQUE (run);
CREATE INDEX callwarden_by_run ON public.callwarden_operations USING btree (run);
CREATE INDEX callwarden_by_state ON public.callwarden_operations USING btree (state, seq);
CREATE INDEX callwarden_by_tenant ON public.callwarden_operations USING btree (tenant, seq);
CREATE INDEX callwarden_by_tenant_state ON public.callwarden_operations USING btree (tenant, state, seq, until);
CREATE INDEX callwarden_links_by_operation ON public.callwarden_links USING btree (operation);
CREATE UNIQUE INDEX callwarden_one_per_conversation ON public.callwarden_runs USING btree (conversation) WHERE (holder IS NOT NULL);
CREATE UNIQUE INDEX callwarden_one_per_equal ON public.callwarden_operations USING btree (equal) WHERE (state = ANY (ARRAY['running'::text, 'unknown'::text]));
CREATE UNIQUE INDEX callwarden_one_per_identity ON public.callwarden_operations USING btree (identity) WHERE (NOT (state = ANY (ARRAY['failed'::text, 'denied'::text, 'expired'::text])));
CREATE UNIQUE INDEX callwarden_one_per_rank ON public.callwarden_operations USING btree (subject, rank);
CREATE UNIQUE INDEX callwarden_one_per_subject ON public.callwarden_operations USING btree (subject) WHERE (state = ANY (ARRAY['running'::text, 'unknown'::text]));
CREATE UNIQUE INDEX callwarden_one_per_thread ON public.callwarden_operations USING btree (thread) WHERE (state = ANY (ARRAY['running'::text, 'unknown'::text]));
CREATE INDEX callwarden_runs_by_conversation ON public.callwarden_runs USING btree (conversation, seq);
CREATE INDEX callwarden_untold ON public.callwarden_operations USING btree (owner) WHERE (untold = 1);
ALTER TABLE ONLY public.callwarden_entries
    ADD CONSTRAINT callwarden_entries_run_fkey FOREIGN KEY (run) REFERENCES public.callwarden_runs(seq) ON DELETE CASCADE;
ALTER TABLE ONLY public.callwarden_links
    ADD CONSTRAINT callwarden_links_operation_fkey FOREIGN KEY (operation) REFERENCES public.callwarden_operations(seq) ON DELETE CASCADE;
