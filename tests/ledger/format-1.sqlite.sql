BEGIN TRANSACTION;
CREATE TABLE callwarden_entries (
	run INTEGER NOT NULL,
	position INTEGER NOT NULL,
	body TEXT NOT NULL,
	PRIMARY KEY (run, position),
	FOREIGN KEY(run) REFERENCES callwarden_runs (seq) ON DELETE CASCADE
);
INSERT INTO "callwarden_entries" VALUES(1,0,'[{"type":"start","api":"responses","prompt":[{"role":"user","content":"Salut."}]}]');
INSERT INTO "callwarden_entries" VALUES(1,1,'[{"type":"reply","items":[{"type":"message","id":"msg_resp_1","role":"assistant","content":[{"type":"output_text","text":"Bonjour.","annotations":[],"logprobs":[]}],"status":"completed"}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}},{"type":"end","status":"completed"}]');
INSERT INTO "callwarden_entries" VALUES(2,0,'[{"type":"start","api":"responses","prompt":[{"role":"user","content":"Rembourse-moi."}]}]');
INSERT INTO "callwarden_entries" VALUES(2,1,'[{"type":"reply","items":[{"type":"function_call","id":"fc_resp_2_0","call_id":"call_2_1","name":"setter","arguments":"{\"order_id\": \"V\", \"amount\": \"5\"}","status":"completed"},{"type":"function_call","id":"fc_resp_2_1","call_id":"call_2_2","name":"guarded","arguments":"{\"order_id\": \"responses\", \"amount\": \"9\"}","status":"completed"}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}}]');
INSERT INTO "callwarden_entries" VALUES(2,2,'[{"type":"results","results":[{"tool":"setter","status":"succeeded","output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","operation_id":"op_1e2dc5b4b6d9b02f1d909c171f152da0","write":true},{"tool":"guarded","status":"awaiting_approval","output":"{\"ok\":false,\"error\":{\"code\":\"APPROVAL_REQUIRED\",\"message\":\"Not done yet: a person must approve it first. Do not call it again.\",\"retryable\":false}}","code":"APPROVAL_REQUIRED","operation_id":"op_c75287dec0393254f58694d994793b4a","write":true}]}]');
INSERT INTO "callwarden_entries" VALUES(3,0,'[{"type":"start","api":"chat","prompt":[{"role":"user","content":"Salut."}]}]');
INSERT INTO "callwarden_entries" VALUES(3,1,'[{"type":"reply","items":[{"role":"assistant","content":"Bonjour."}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}},{"type":"end","status":"completed"}]');
INSERT INTO "callwarden_entries" VALUES(4,0,'[{"type":"start","api":"chat","prompt":[{"role":"user","content":"Rembourse-moi."}]}]');
INSERT INTO "callwarden_entries" VALUES(4,1,'[{"type":"reply","items":[{"role":"assistant","tool_calls":[{"id":"call_2_1","type":"function","function":{"name":"setter","arguments":"{\"order_id\": \"V\", \"amount\": \"5\"}"}},{"id":"call_2_2","type":"function","function":{"name":"guarded","arguments":"{\"order_id\": \"chat\", \"amount\": \"9\"}"}}]}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}}]');
INSERT INTO "callwarden_entries" VALUES(4,2,'[{"type":"results","results":[{"tool":"setter","status":"succeeded","output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","operation_id":"op_a5bce543a245e1feb42a32b51c09edbf","write":true},{"tool":"guarded","status":"awaiting_approval","output":"{\"ok\":false,\"error\":{\"code\":\"APPROVAL_REQUIRED\",\"message\":\"Not done yet: a person must approve it first. Do not call it again.\",\"retryable\":false}}","code":"APPROVAL_REQUIRED","operation_id":"op_6ebd4f3d8d091398ca28d0fafb6729ab","write":true}]}]');
CREATE TABLE callwarden_format (
	version INTEGER NOT NULL
);
INSERT INTO "callwarden_format" VALUES(1);
CREATE TABLE callwarden_links (
	name TEXT NOT NULL,
	reply TEXT NOT NULL,
	operation INTEGER NOT NULL,
	PRIMARY KEY (name, reply),
	FOREIGN KEY(operation) REFERENCES callwarden_operations (seq) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "callwarden_links" VALUES('3f51198c24e22456aa97da9c9b9653dd','',1);
INSERT INTO "callwarden_links" VALUES('093f47a7d81db88ae937f942bc0969d7','',2);
INSERT INTO "callwarden_links" VALUES('f157f10cc3a68a1f99f058c7c1f3bbb5','',3);
INSERT INTO "callwarden_links" VALUES('8bd967b4fc9b8bb55e8abc4d48b25376','',4);
INSERT INTO "callwarden_links" VALUES('017a87ed6184e616e58841e1f4ebb3c0','',5);
INSERT INTO "callwarden_links" VALUES('a579c40d8df988c17c7342d9b8b4cdfe','',6);
INSERT INTO "callwarden_links" VALUES('4aa6f80b0149884d438a50b2da998fdd','',7);
INSERT INTO "callwarden_links" VALUES('4fe6a90cf73ee318ffc9194c11b46e64','',8);
INSERT INTO "callwarden_links" VALUES('5adf358d1bef05b3597f986ef2f34bd8','',8);
INSERT INTO "callwarden_links" VALUES('1b1293be13869b3ed1604730c2780c87','',9);
INSERT INTO "callwarden_links" VALUES('b5152dd088a3234d01dbc4dca421bbd0','',9);
INSERT INTO "callwarden_links" VALUES('ca9786bc028f0c60858a1af0b69639cf','',10);
INSERT INTO "callwarden_links" VALUES('2d6baf08d07495051130752b9c0a22b7','',11);
INSERT INTO "callwarden_links" VALUES('34861ddbadb09dd3ed748d858b044904','',12);
INSERT INTO "callwarden_links" VALUES('e2e403f1d8589175f0d07fffbe58fcee','',12);
INSERT INTO "callwarden_links" VALUES('09a4e34ff6fadc651d5338313dcc6818','',13);
INSERT INTO "callwarden_links" VALUES('b7f46132b599a6a127959ff0a9b8ff1a','',14);
INSERT INTO "callwarden_links" VALUES('cfd2a9583abc9811d4e0411643d21a7d','',14);
CREATE TABLE callwarden_operations (
	seq INTEGER NOT NULL,
	id TEXT NOT NULL,
	revision INTEGER NOT NULL,
	state TEXT NOT NULL,
	until DOUBLE,
	updated DOUBLE NOT NULL,
	tenant TEXT NOT NULL,
	owner TEXT NOT NULL,
	run TEXT NOT NULL,
	subject TEXT,
	equal TEXT NOT NULL,
	thread TEXT,
	identity TEXT,
	keyed SMALLINT NOT NULL,
	rank BIGINT,
	untold SMALLINT NOT NULL,
	body TEXT NOT NULL,
	PRIMARY KEY (seq),
	CONSTRAINT callwarden_known_state CHECK (state IN ('awaiting_approval', 'approved', 'running', 'unknown', 'failed', 'succeeded', 'denied', 'expired')),
	CONSTRAINT callwarden_lapses CHECK ((state IN ('awaiting_approval', 'approved', 'running')) = (until IS NOT NULL)),
	CONSTRAINT callwarden_untold_success CHECK (untold = 0 OR state = 'succeeded'),
	UNIQUE (id)
);
INSERT INTO "callwarden_operations" VALUES(1,'op_db152bb096a3e6f0e32a481196b1a7d3',1,'succeeded',NULL,1.7982343083410069943e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','8e1e012f022ce21916a7e06dc99a0211','cde8931b82bf37af4bb2479db71455e0',NULL,'a78111ff194ab071acbdc123fb9a44c4',1,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"O-1","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-1\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"037af1f2d56b6478bbbc11e3d864eab7d9d8ff7f4619ea36810e2317af3b4643","resource":"order:O-1","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798234308.3319948,"deadline":1798234338.3319948,"lease":1798234338.3319948,"outcome":"succeeded","ended":1798234308.341007}],"rulings":[],"created":1798234308.3319948}');
INSERT INTO "callwarden_operations" VALUES(2,'op_3d4cbd17ffa7fbbcd8446cfa8105f18f',1,'succeeded',NULL,1.79823430835899114609e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','b71749ffa55467170792aa67eb14fd2d','ac582d300d26828f4055d046086312d9',NULL,NULL,0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"setter","version":1,"arguments":{"order_id":"O-2","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-2\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"706f967493766a01b8a8b9031d0e43eab12297c9bfd9ed796f1cc4f0202cd721","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798234308.3550081,"deadline":1798234338.3550081,"lease":1798234338.3550081,"outcome":"succeeded","ended":1798234308.3589911}],"rulings":[],"created":1798234308.3550081}');
INSERT INTO "callwarden_operations" VALUES(3,'op_3dbb1b287b242fd0de90cc9b66e5413e',1,'succeeded',NULL,1.7982343083669974804e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','e69b551f2420a9442c73aade3543080b','d9ca4b273fd9037013cb50a24b205841',NULL,'2cc339d772a0ce949788d5bbb132f8d7',0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"plain","version":1,"arguments":{"order_id":"O-3","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-3\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"9c4024d4ff07c527453c6b4aaf49c20d6577dbd825508529dc35fbf75a7c3371","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798234308.3630145,"deadline":1798234338.3630145,"lease":1798234338.3630145,"outcome":"succeeded","ended":1798234308.3669975}],"rulings":[],"created":1798234308.3630145}');
INSERT INTO "callwarden_operations" VALUES(4,'op_4e234b28edb1f6af665858d12ac7f0bc',1,'failed',NULL,1.79823430838301038742e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','19d2a4c5d987c41b3a058b32c7bff56a','a83f6838dddf890f010b4bbe07dd5f54',NULL,'b900f25e22d436bf5a8892a2a0ffd601',1,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"declined","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"declined\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"70ad413f6369088cb58f463bad28b75c299231c64680617b20d0b1cacd4eb073","resource":"order:declined","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":false,\"error\":{\"code\":\"DECLINED\",\"message\":\"The bank declined.\",\"retryable\":false}}","attempts":[{"started":1798234308.3760097,"deadline":1798234338.3760097,"lease":1798234338.3760097,"outcome":"refused","ended":1798234308.3830104}],"rulings":[],"created":1798234308.3760097}');
INSERT INTO "callwarden_operations" VALUES(5,'op_34957e541b839ee13713be5d1ab0e502',1,'unknown',NULL,1.79823430839001083378e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','7771f0c8489aa8a757064c64e9191925','6db1516daef18ce44695d66c2bb9f8d8',NULL,'78c4498383626c462ea0b735fd68187f',1,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"lost-1","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"lost-1\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"9af3b1287fc819f2f6f6434d75d39187bbb2e8404968807bb483da3a19d3f576","resource":"order:lost-1","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":null,"attempts":[{"started":1798234308.3869934,"deadline":1798234338.3869934,"lease":1798234338.3869934,"outcome":"unknown","ended":1798234308.3900108}],"rulings":[],"created":1798234308.3869934}');
INSERT INTO "callwarden_operations" VALUES(6,'op_e948e95b786f48b359bd7ad199f15a5a',1,'unknown',NULL,1.79823430840401196476e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','32820b574197a5f7e39b63caeca949e1','c2ee4d982c47e3e77cc2a34e699e39ea','65560f25ab634893ccf31febbc06f48c','d47e2a0ac3fe3642f34c88ed95bd813a','70559075551ab4f34e8f06ba826083c9',0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"doubt","conversation_id":"doubt","tool":"plain","version":1,"arguments":{"order_id":"lost-2","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"lost-2\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"581182088dd1ee186127a5e94bcc45fb772e9a9068dfacd0b68f11a0b985141d","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":null,"attempts":[{"started":1798234308.3999887,"deadline":1798234338.3999887,"lease":1798234338.3999887,"outcome":"unknown","ended":1798234308.404012}],"rulings":[],"created":1798234308.3999887}');
INSERT INTO "callwarden_operations" VALUES(7,'op_9eebec9271218c6eefa921bc6959bd8b',2,'succeeded',NULL,1.79823430842400789264e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','96e349ef24b4e1ad407d7a017aa23bbf','58e79bbc1540f467c041d75d7eea5572',NULL,'3be1e5b0eb0613b77c8754632509fc83',1,1,1,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"lost-3","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"lost-3\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"81465104285c466a9d4c43c0f5c30d1832201ab8fb46091e7db273ff46317a7d","resource":"order:lost-3","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"id\":\"re_1\"}}","attempts":[{"started":1798234308.4149957,"deadline":1798234338.4149957,"lease":1798234338.4149957,"outcome":"unknown","ended":1798234308.4199846}],"rulings":[{"action":"resolved","by":"lead","at":1798234308.424008,"reason":null,"happened":true}],"created":1798234308.4149957}');
INSERT INTO "callwarden_operations" VALUES(8,'op_eb6b2475e7f8c515aee353ab39483d20',1,'denied',NULL,1.79823430843901491162e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','e38a3daac483915b20a2476d968e48ea','d347e4bae24be7d4006ff8b4c1ca07cb',NULL,'c5ff618d0028c13598e0bdf445145a00',0,NULL,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"guarded","version":1,"arguments":{"order_id":"O-4","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-4\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"199094f447a96cfd95149726bf404a16af73fecd75511a13b73aaa9effc18703","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":"guarded {\"order_id\": \"O-4\", \"amount\": \"19.90\", \"tags\": {\"\u00e9\": 1}}","output":null,"attempts":[],"rulings":[{"action":"denied","by":"lead","at":1798234308.439015,"reason":"Trop \u00e9lev\u00e9.","happened":null}],"created":1798234308.4370031}');
INSERT INTO "callwarden_operations" VALUES(9,'op_e38abb2070fd51c93d67f7e1ddac1d0b',1,'approved',4.95183430844999885548e+09,1.79823430844999837879e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','e38a3daac483915b20a2476d968e48ea','557b02a93486510322edd7b7ae429893',NULL,'61c466a5417c0b5d90d14569d16998a4',0,NULL,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"guarded","version":1,"arguments":{"order_id":"O-5","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-5\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"4cdf8504950ceeeb561ac636fc1fc3b5e58bc03cffbe0bff4f305841365bb9e9","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":"guarded {\"order_id\": \"O-5\", \"amount\": \"19.90\", \"tags\": {\"\u00e9\": 1}}","output":null,"attempts":[],"rulings":[{"action":"approved","by":"lead","at":1798234308.4499984,"reason":null,"happened":null}],"created":1798234308.4479868}');
INSERT INTO "callwarden_operations" VALUES(10,'op_9d618439601ecadef9e218393afaf457',2,'succeeded',NULL,1.79823430846098208423e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','06b8015241591406da86c03310782f2c','12476fd81c513c19a4c6bda1128dc802',NULL,NULL,1,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"O-6","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-6\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"17f3706b997249b265157b372a6c928c538bb673734c271e4c319dd1c3f5faaa","resource":"order:O-6","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798234308.453016,"deadline":1798234338.453016,"lease":1798234338.453016,"outcome":"succeeded","ended":1798234308.4590106}],"rulings":[{"action":"released","by":"lead","at":1798234308.460982,"reason":null,"happened":null}],"created":1798234308.453016}');
INSERT INTO "callwarden_operations" VALUES(11,'op_1e2dc5b4b6d9b02f1d909c171f152da0',1,'succeeded',NULL,1.79823431017000532152e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','35e890f2d09710e4198487a9a99df579','f1085995f0d283ed41826fc42a7fd0f6','998321098ed767b503e39a8cdeeff568','4f5b2916fa4cb1520835035f43582a8a',NULL,0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"responses-2","conversation_id":"responses","tool":"setter","version":1,"arguments":{"order_id":"V","amount":"5","tags":null},"sent":"{\"order_id\": \"V\", \"amount\": \"5\"}","fingerprint":"54f3cb5dd71aac75e371a08153b4184afc32ab70538a467a240623512c2d9971","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","attempts":[{"started":1798234310.160993,"deadline":1798234340.160993,"lease":1798234340.160993,"outcome":"succeeded","ended":1798234310.1700053}],"rulings":[],"created":1798234310.160993}');
INSERT INTO "callwarden_operations" VALUES(12,'op_c75287dec0393254f58694d994793b4a',0,'awaiting_approval',4.95183431017700576796e+09,1.79823431017700576788e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','35e890f2d09710e4198487a9a99df579','6a9be56be7aa6bb3bbb9626504f40676','38acb31ea6b501c036b06d757903d184','22fded36d3e03edd84917871f31384c2','a569f095736022cbe54be35f7221c27b',0,NULL,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"responses-2","conversation_id":"responses","tool":"guarded","version":1,"arguments":{"order_id":"responses","amount":"9","tags":null},"sent":"{\"order_id\": \"responses\", \"amount\": \"9\"}","fingerprint":"774b8eea6425f399bf3c1516adf1bb672d7e970b62bbfbc9b529687d72eca175","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_2"],"preview":"guarded {\"order_id\": \"responses\", \"amount\": \"9\", \"tags\": null}","output":null,"attempts":[],"rulings":[],"created":1798234310.1770058}');
INSERT INTO "callwarden_operations" VALUES(13,'op_a5bce543a245e1feb42a32b51c09edbf',1,'succeeded',NULL,1.79823431028000259397e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','4e4039ced5badc791eba256b326e4732','4f0dee182a563cb696b2a3cb695d3495','998321098ed767b503e39a8cdeeff568','36868b5c6ff21ff93075dc02492f845a',NULL,0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"chat-2","conversation_id":"chat","tool":"setter","version":1,"arguments":{"order_id":"V","amount":"5","tags":null},"sent":"{\"order_id\": \"V\", \"amount\": \"5\"}","fingerprint":"54f3cb5dd71aac75e371a08153b4184afc32ab70538a467a240623512c2d9971","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","attempts":[{"started":1798234310.2730021,"deadline":1798234340.2730021,"lease":1798234340.2730021,"outcome":"succeeded","ended":1798234310.2800026}],"rulings":[],"created":1798234310.2730021}');
INSERT INTO "callwarden_operations" VALUES(14,'op_6ebd4f3d8d091398ca28d0fafb6729ab',0,'awaiting_approval',4.95183431029098606104e+09,1.79823431029098629949e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','4e4039ced5badc791eba256b326e4732','13f17f105a72948f69c328ae2b651a9c','6b756b2774c10f74eb2ccd34577e9041','94e8fd1f29aafd7c2eba9ccc6a51ff70','0152089477ebe0fe175a07a1f95c5072',0,NULL,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"chat-2","conversation_id":"chat","tool":"guarded","version":1,"arguments":{"order_id":"chat","amount":"9","tags":null},"sent":"{\"order_id\": \"chat\", \"amount\": \"9\"}","fingerprint":"548a19cff95002a1686198b4b864d8cf89fa89cdc0ecc2e409e0478f2692efbd","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_2"],"preview":"guarded {\"order_id\": \"chat\", \"amount\": \"9\", \"tags\": null}","output":null,"attempts":[],"rulings":[],"created":1798234310.2909863}');
CREATE TABLE callwarden_runs (
	seq INTEGER NOT NULL,
	run TEXT NOT NULL,
	tenant TEXT NOT NULL,
	owner TEXT NOT NULL,
	conversation TEXT,
	status TEXT,
	holder TEXT,
	until DOUBLE NOT NULL,
	updated DOUBLE NOT NULL,
	body TEXT NOT NULL,
	PRIMARY KEY (seq),
	UNIQUE (run)
);
INSERT INTO "callwarden_runs" VALUES(1,'7867948e94e2f47b04a553d008bf0dcf','3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','409294a9cb7d49fd40c1b8af3467e0d4','completed',NULL,1.79823434011798381805e+09,1.7982343101179838181e+09,'{"tenant": "acme", "user": "ana\u00efs", "run_id": "responses-1", "conversation_id": "responses"}');
INSERT INTO "callwarden_runs" VALUES(2,'35e890f2d09710e4198487a9a99df579','3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','409294a9cb7d49fd40c1b8af3467e0d4','awaiting_approval',NULL,1.79823434018400645255e+09,1.79823431018400645251e+09,'{"tenant": "acme", "user": "ana\u00efs", "run_id": "responses-2", "conversation_id": "responses"}');
INSERT INTO "callwarden_runs" VALUES(3,'2dff82fda271f2626b6d9d52a1b68eb7','3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','45aec93ab2879e3504cba46eeb198aac','completed',NULL,1.79823434022999286653e+09,1.79823431022999286653e+09,'{"tenant": "acme", "user": "ana\u00efs", "run_id": "chat-1", "conversation_id": "chat"}');
INSERT INTO "callwarden_runs" VALUES(4,'4e4039ced5badc791eba256b326e4732','3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','45aec93ab2879e3504cba46eeb198aac','awaiting_approval',NULL,1.79823434029400372503e+09,1.79823431029400372508e+09,'{"tenant": "acme", "user": "ana\u00efs", "run_id": "chat-2", "conversation_id": "chat"}');
CREATE UNIQUE INDEX callwarden_one_per_thread ON callwarden_operations (thread) WHERE state IN ('running', 'unknown');
CREATE UNIQUE INDEX callwarden_one_per_subject ON callwarden_operations (subject) WHERE state IN ('running', 'unknown');
CREATE INDEX callwarden_by_tenant ON callwarden_operations (tenant, seq);
CREATE UNIQUE INDEX callwarden_one_per_equal ON callwarden_operations (equal) WHERE state IN ('running', 'unknown');
CREATE INDEX callwarden_by_run ON callwarden_operations (run);
CREATE INDEX callwarden_by_tenant_state ON callwarden_operations (tenant, state, seq, until);
CREATE INDEX callwarden_untold ON callwarden_operations (owner) WHERE untold = 1;
CREATE INDEX callwarden_by_state ON callwarden_operations (state, seq);
CREATE UNIQUE INDEX callwarden_one_per_identity ON callwarden_operations (identity) WHERE NOT (state IN ('failed', 'denied', 'expired'));
CREATE UNIQUE INDEX callwarden_one_per_rank ON callwarden_operations (subject, rank);
CREATE INDEX callwarden_runs_by_conversation ON callwarden_runs (conversation, seq);
CREATE UNIQUE INDEX callwarden_one_per_conversation ON callwarden_runs (conversation) WHERE holder IS NOT NULL;
CREATE INDEX callwarden_links_by_operation ON callwarden_links (operation);
COMMIT;
