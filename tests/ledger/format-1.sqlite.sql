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
INSERT INTO "callwarden_entries" VALUES(2,2,'[{"type":"results","results":[{"tool":"setter","status":"succeeded","output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","operation_id":"op_51452c27bde186e20e83f88dc19f5e68","write":true},{"tool":"guarded","status":"awaiting_approval","output":"{\"ok\":false,\"error\":{\"code\":\"APPROVAL_REQUIRED\",\"message\":\"Not done yet: a person must approve it first. Do not call it again.\",\"retryable\":false}}","code":"APPROVAL_REQUIRED","operation_id":"op_e73dfcdd1e79fafd772e4180e1a2c44f","write":true}]}]');
INSERT INTO "callwarden_entries" VALUES(3,0,'[{"type":"start","api":"chat","prompt":[{"role":"user","content":"Salut."}]}]');
INSERT INTO "callwarden_entries" VALUES(3,1,'[{"type":"reply","items":[{"role":"assistant","content":"Bonjour."}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}},{"type":"end","status":"completed"}]');
INSERT INTO "callwarden_entries" VALUES(4,0,'[{"type":"start","api":"chat","prompt":[{"role":"user","content":"Rembourse-moi."}]}]');
INSERT INTO "callwarden_entries" VALUES(4,1,'[{"type":"reply","items":[{"role":"assistant","tool_calls":[{"id":"call_2_1","type":"function","function":{"name":"setter","arguments":"{\"order_id\": \"V\", \"amount\": \"5\"}"}},{"id":"call_2_2","type":"function","function":{"name":"guarded","arguments":"{\"order_id\": \"chat\", \"amount\": \"9\"}"}}]}],"versions":{"keyed":1,"plain":1,"setter":1,"guarded":1},"usage":{"input_tokens":10,"output_tokens":5}}]');
INSERT INTO "callwarden_entries" VALUES(4,2,'[{"type":"results","results":[{"tool":"setter","status":"succeeded","output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","operation_id":"op_953d5c99ffaf31725f822d9cfe014d19","write":true},{"tool":"guarded","status":"awaiting_approval","output":"{\"ok\":false,\"error\":{\"code\":\"APPROVAL_REQUIRED\",\"message\":\"Not done yet: a person must approve it first. Do not call it again.\",\"retryable\":false}}","code":"APPROVAL_REQUIRED","operation_id":"op_52f57f0a258af3998d4fde40f8bbc99d","write":true}]}]');
CREATE TABLE callwarden_format (
	version INTEGER NOT NULL
);
INSERT INTO "callwarden_format" VALUES(1);
CREATE TABLE callwarden_links (
	name TEXT NOT NULL,
	operation INTEGER NOT NULL,
	PRIMARY KEY (name),
	FOREIGN KEY(operation) REFERENCES callwarden_operations (seq) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "callwarden_links" VALUES('3ed12709112e979caa3682ed9137597f',1);
INSERT INTO "callwarden_links" VALUES('658ab57abe9ecbc26d46486fd85411e0',2);
INSERT INTO "callwarden_links" VALUES('87ca9c47a1c60ba697e86b4a2157a9a7',3);
INSERT INTO "callwarden_links" VALUES('bcfa13a81db044f8c8692ad491bd37df',4);
INSERT INTO "callwarden_links" VALUES('2a22841ddc1a9dcfb75154ac9b723799',5);
INSERT INTO "callwarden_links" VALUES('2144897dc343c128e86e116ce2d93478',6);
INSERT INTO "callwarden_links" VALUES('cf4096bef332dbc546a911caede5e4dd',7);
INSERT INTO "callwarden_links" VALUES('5adf358d1bef05b3597f986ef2f34bd8',8);
INSERT INTO "callwarden_links" VALUES('ccf72d4f6f62da9d0ea08043c5c5a9a7',8);
INSERT INTO "callwarden_links" VALUES('191d623daca04e709b62ea008e95d72b',9);
INSERT INTO "callwarden_links" VALUES('b5152dd088a3234d01dbc4dca421bbd0',9);
INSERT INTO "callwarden_links" VALUES('fc1e0a3a42c14e353f6d9aa5dc93bc6d',10);
INSERT INTO "callwarden_links" VALUES('2d6baf08d07495051130752b9c0a22b7',11);
INSERT INTO "callwarden_links" VALUES('34861ddbadb09dd3ed748d858b044904',12);
INSERT INTO "callwarden_links" VALUES('e2e403f1d8589175f0d07fffbe58fcee',12);
INSERT INTO "callwarden_links" VALUES('09a4e34ff6fadc651d5338313dcc6818',13);
INSERT INTO "callwarden_links" VALUES('b7f46132b599a6a127959ff0a9b8ff1a',14);
INSERT INTO "callwarden_links" VALUES('cfd2a9583abc9811d4e0411643d21a7d',14);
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
INSERT INTO "callwarden_operations" VALUES(1,'op_53e4f2512a24da88f7cd73cbc4fa0590',1,'succeeded',NULL,1.79823370128101253512e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','8e1e012f022ce21916a7e06dc99a0211','cde8931b82bf37af4bb2479db71455e0',NULL,'a78111ff194ab071acbdc123fb9a44c4',1,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"O-1","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-1\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"037af1f2d56b6478bbbc11e3d864eab7d9d8ff7f4619ea36810e2317af3b4643","resource":"order:O-1","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798233701.2699888,"deadline":1798233731.2699888,"lease":1798233731.2699888,"outcome":"succeeded","ended":1798233701.2810125}],"rulings":[],"created":1798233701.2699888}');
INSERT INTO "callwarden_operations" VALUES(2,'op_23906d73e73c08988cac83686c4a6445',1,'succeeded',NULL,1.79823370128801321987e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','b71749ffa55467170792aa67eb14fd2d','ac582d300d26828f4055d046086312d9',NULL,NULL,0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"setter","version":1,"arguments":{"order_id":"O-2","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-2\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"706f967493766a01b8a8b9031d0e43eab12297c9bfd9ed796f1cc4f0202cd721","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798233701.2860014,"deadline":1798233731.2860014,"lease":1798233731.2860014,"outcome":"succeeded","ended":1798233701.2880132}],"rulings":[],"created":1798233701.2860014}');
INSERT INTO "callwarden_operations" VALUES(3,'op_b4d56d5ec2903fdbaca4f62188e3fd41',1,'succeeded',NULL,1.79823370130100846286e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','e69b551f2420a9442c73aade3543080b','d9ca4b273fd9037013cb50a24b205841',NULL,'2cc339d772a0ce949788d5bbb132f8d7',0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"plain","version":1,"arguments":{"order_id":"O-3","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-3\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"9c4024d4ff07c527453c6b4aaf49c20d6577dbd825508529dc35fbf75a7c3371","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798233701.2950137,"deadline":1798233731.2950137,"lease":1798233731.2950137,"outcome":"succeeded","ended":1798233701.3010085}],"rulings":[],"created":1798233701.2950137}');
INSERT INTO "callwarden_operations" VALUES(4,'op_4b1e1fd6c0109faa22d8a4ded8de1cfa',1,'failed',NULL,1.79823370131400370598e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','19d2a4c5d987c41b3a058b32c7bff56a','a83f6838dddf890f010b4bbe07dd5f54',NULL,'b900f25e22d436bf5a8892a2a0ffd601',1,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"declined","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"declined\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"70ad413f6369088cb58f463bad28b75c299231c64680617b20d0b1cacd4eb073","resource":"order:declined","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":false,\"error\":{\"code\":\"DECLINED\",\"message\":\"The bank declined.\",\"retryable\":false}}","attempts":[{"started":1798233701.3070033,"deadline":1798233731.3070033,"lease":1798233731.3070033,"outcome":"refused","ended":1798233701.3140037}],"rulings":[],"created":1798233701.3070033}');
INSERT INTO "callwarden_operations" VALUES(5,'op_2826909788787f3fd580fbd8fad78ea4',1,'unknown',NULL,1.79823370132498741146e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','7771f0c8489aa8a757064c64e9191925','6db1516daef18ce44695d66c2bb9f8d8',NULL,'78c4498383626c462ea0b735fd68187f',1,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"lost-1","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"lost-1\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"9af3b1287fc819f2f6f6434d75d39187bbb2e8404968807bb483da3a19d3f576","resource":"order:lost-1","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":null,"attempts":[{"started":1798233701.317987,"deadline":1798233731.317987,"lease":1798233731.317987,"outcome":"unknown","ended":1798233701.3249874}],"rulings":[],"created":1798233701.317987}');
INSERT INTO "callwarden_operations" VALUES(6,'op_4858a11864a978bb660e45223d89d146',1,'unknown',NULL,1.79823370133798265458e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','32820b574197a5f7e39b63caeca949e1','c2ee4d982c47e3e77cc2a34e699e39ea','65560f25ab634893ccf31febbc06f48c','d47e2a0ac3fe3642f34c88ed95bd813a','70559075551ab4f34e8f06ba826083c9',0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"doubt","conversation_id":"doubt","tool":"plain","version":1,"arguments":{"order_id":"lost-2","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"lost-2\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"581182088dd1ee186127a5e94bcc45fb772e9a9068dfacd0b68f11a0b985141d","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":null,"attempts":[{"started":1798233701.3319879,"deadline":1798233731.3319879,"lease":1798233731.3319879,"outcome":"unknown","ended":1798233701.3379827}],"rulings":[],"created":1798233701.3319879}');
INSERT INTO "callwarden_operations" VALUES(7,'op_ac3174777216168ecb3d478c214812d6',2,'succeeded',NULL,1.79823370135898447032e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','96e349ef24b4e1ad407d7a017aa23bbf','58e79bbc1540f467c041d75d7eea5572',NULL,'3be1e5b0eb0613b77c8754632509fc83',1,1,1,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"lost-3","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"lost-3\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"81465104285c466a9d4c43c0f5c30d1832201ab8fb46091e7db273ff46317a7d","resource":"order:lost-3","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"id\":\"re_1\"}}","attempts":[{"started":1798233701.3500123,"deadline":1798233731.3500123,"lease":1798233731.3500123,"outcome":"unknown","ended":1798233701.3529897}],"rulings":[{"action":"resolved","by":"lead","at":1798233701.3589845,"reason":null,"happened":true}],"created":1798233701.3500123}');
INSERT INTO "callwarden_operations" VALUES(8,'op_4c67b565aa477a1e8b1b055edd8b693b',1,'denied',NULL,1.79823370136598491668e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','e38a3daac483915b20a2476d968e48ea','d347e4bae24be7d4006ff8b4c1ca07cb',NULL,'c5ff618d0028c13598e0bdf445145a00',0,NULL,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"guarded","version":1,"arguments":{"order_id":"O-4","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-4\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"199094f447a96cfd95149726bf404a16af73fecd75511a13b73aaa9effc18703","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":"guarded {\"order_id\": \"O-4\", \"amount\": \"19.90\", \"tags\": {\"\u00e9\": 1}}","output":null,"attempts":[],"rulings":[{"action":"denied","by":"lead","at":1798233701.365985,"reason":"Trop \u00e9lev\u00e9.","happened":null}],"created":1798233701.3640137}');
INSERT INTO "callwarden_operations" VALUES(9,'op_bf0af8eca7b35c29152d2011f51c2179',1,'approved',4.95183370137700843826e+09,1.79823370137700891497e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','e38a3daac483915b20a2476d968e48ea','557b02a93486510322edd7b7ae429893',NULL,'61c466a5417c0b5d90d14569d16998a4',0,NULL,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"guarded","version":1,"arguments":{"order_id":"O-5","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-5\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"4cdf8504950ceeeb561ac636fc1fc3b5e58bc03cffbe0bff4f305841365bb9e9","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":"guarded {\"order_id\": \"O-5\", \"amount\": \"19.90\", \"tags\": {\"\u00e9\": 1}}","output":null,"attempts":[],"rulings":[{"action":"approved","by":"lead","at":1798233701.377009,"reason":null,"happened":null}],"created":1798233701.3749971}');
INSERT INTO "callwarden_operations" VALUES(10,'op_601d06bf783aef0977df9e866a1a4c87',2,'succeeded',NULL,1.79823370139298152918e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','3d1c5db48be51ae509ad36b0f8b2b0b2','06b8015241591406da86c03310782f2c','12476fd81c513c19a4c6bda1128dc802',NULL,NULL,1,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"own-loop","conversation_id":null,"tool":"keyed","version":1,"arguments":{"order_id":"O-6","amount":"19.90","tags":{"\u00e9":1}},"sent":"{\"order_id\": \"O-6\", \"amount\": \"19.90\", \"tags\": {\"\\u00e9\": 1}}","fingerprint":"17f3706b997249b265157b372a6c928c538bb673734c271e4c319dd1c3f5faaa","resource":"order:O-6","idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"19.90\"}}","attempts":[{"started":1798233701.3830037,"deadline":1798233731.3830037,"lease":1798233731.3830037,"outcome":"succeeded","ended":1798233701.3879924}],"rulings":[{"action":"released","by":"lead","at":1798233701.3929815,"reason":null,"happened":null}],"created":1798233701.3830037}');
INSERT INTO "callwarden_operations" VALUES(11,'op_51452c27bde186e20e83f88dc19f5e68',1,'succeeded',NULL,1798233702.58698,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','35e890f2d09710e4198487a9a99df579','f1085995f0d283ed41826fc42a7fd0f6','998321098ed767b503e39a8cdeeff568','4f5b2916fa4cb1520835035f43582a8a',NULL,0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"responses-2","conversation_id":"responses","tool":"setter","version":1,"arguments":{"order_id":"V","amount":"5","tags":null},"sent":"{\"order_id\": \"V\", \"amount\": \"5\"}","fingerprint":"54f3cb5dd71aac75e371a08153b4184afc32ab70538a467a240623512c2d9971","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","attempts":[{"started":1798233702.5809855,"deadline":1798233732.5809855,"lease":1798233732.5809855,"outcome":"succeeded","ended":1798233702.58698}],"rulings":[],"created":1798233702.5809855}');
INSERT INTO "callwarden_operations" VALUES(12,'op_e73dfcdd1e79fafd772e4180e1a2c44f',0,'awaiting_approval',4951833702.59201,1.79823370259200930598e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','35e890f2d09710e4198487a9a99df579','6a9be56be7aa6bb3bbb9626504f40676','38acb31ea6b501c036b06d757903d184','22fded36d3e03edd84917871f31384c2','a569f095736022cbe54be35f7221c27b',0,NULL,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"responses-2","conversation_id":"responses","tool":"guarded","version":1,"arguments":{"order_id":"responses","amount":"9","tags":null},"sent":"{\"order_id\": \"responses\", \"amount\": \"9\"}","fingerprint":"774b8eea6425f399bf3c1516adf1bb672d7e970b62bbfbc9b529687d72eca175","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_2"],"preview":"guarded {\"order_id\": \"responses\", \"amount\": \"9\", \"tags\": null}","output":null,"attempts":[],"rulings":[],"created":1798233702.5920093}');
INSERT INTO "callwarden_operations" VALUES(13,'op_953d5c99ffaf31725f822d9cfe014d19',1,'succeeded',NULL,1.79823370263099527356e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','4e4039ced5badc791eba256b326e4732','4f0dee182a563cb696b2a3cb695d3495','998321098ed767b503e39a8cdeeff568','36868b5c6ff21ff93075dc02492f845a',NULL,0,1,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"chat-2","conversation_id":"chat","tool":"setter","version":1,"arguments":{"order_id":"V","amount":"5","tags":null},"sent":"{\"order_id\": \"V\", \"amount\": \"5\"}","fingerprint":"54f3cb5dd71aac75e371a08153b4184afc32ab70538a467a240623512c2d9971","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_1"],"preview":null,"output":"{\"ok\":true,\"data\":{\"paid\":\"5\"}}","attempts":[{"started":1798233702.628018,"deadline":1798233732.628018,"lease":1798233732.628018,"outcome":"succeeded","ended":1798233702.6309953}],"rulings":[],"created":1798233702.628018}');
INSERT INTO "callwarden_operations" VALUES(14,'op_52f57f0a258af3998d4fde40f8bbc99d',0,'awaiting_approval',4.95183370263401222231e+09,1.79823370263401269915e+09,'3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','4e4039ced5badc791eba256b326e4732','13f17f105a72948f69c328ae2b651a9c','6b756b2774c10f74eb2ccd34577e9041','94e8fd1f29aafd7c2eba9ccc6a51ff70','0152089477ebe0fe175a07a1f95c5072',0,NULL,0,'{"tenant":"acme","user":"ana\u00efs","scopes":["refunds"],"run_id":"chat-2","conversation_id":"chat","tool":"guarded","version":1,"arguments":{"order_id":"chat","amount":"9","tags":null},"sent":"{\"order_id\": \"chat\", \"amount\": \"9\"}","fingerprint":"548a19cff95002a1686198b4b864d8cf89fa89cdc0ecc2e409e0478f2692efbd","resource":null,"idempotent_for":null,"approval_ttl":3153600000,"call_ids":["call_2_2"],"preview":"guarded {\"order_id\": \"chat\", \"amount\": \"9\", \"tags\": null}","output":null,"attempts":[],"rulings":[],"created":1798233702.6340127}');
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
INSERT INTO "callwarden_runs" VALUES(1,'7867948e94e2f47b04a553d008bf0dcf','3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','409294a9cb7d49fd40c1b8af3467e0d4','completed',NULL,1.79823373255998373038e+09,1.7982337025599837303e+09,'{"tenant": "acme", "user": "ana\u00efs", "run_id": "responses-1", "conversation_id": "responses"}');
INSERT INTO "callwarden_runs" VALUES(2,'35e890f2d09710e4198487a9a99df579','3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','409294a9cb7d49fd40c1b8af3467e0d4','awaiting_approval',NULL,1.7982337325939807892e+09,1.7982337025939807892e+09,'{"tenant": "acme", "user": "ana\u00efs", "run_id": "responses-2", "conversation_id": "responses"}');
INSERT INTO "callwarden_runs" VALUES(3,'2dff82fda271f2626b6d9d52a1b68eb7','3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','45aec93ab2879e3504cba46eeb198aac','completed',NULL,1.79823373261598825449e+09,1.79823370261598825458e+09,'{"tenant": "acme", "user": "ana\u00efs", "run_id": "chat-1", "conversation_id": "chat"}');
INSERT INTO "callwarden_runs" VALUES(4,'4e4039ced5badc791eba256b326e4732','3d696cf2653d7ce0cb6521b232c1a587','8f13b0099e07d340c9a988f47ace36c0','45aec93ab2879e3504cba46eeb198aac','awaiting_approval',NULL,1.79823373263598418241e+09,1.79823370263598418233e+09,'{"tenant": "acme", "user": "ana\u00efs", "run_id": "chat-2", "conversation_id": "chat"}');
CREATE UNIQUE INDEX callwarden_one_per_rank ON callwarden_operations (subject, rank);
CREATE UNIQUE INDEX callwarden_one_per_subject ON callwarden_operations (subject) WHERE state IN ('running', 'unknown');
CREATE INDEX callwarden_by_tenant ON callwarden_operations (tenant, seq);
CREATE UNIQUE INDEX callwarden_one_per_thread ON callwarden_operations (thread) WHERE state IN ('running', 'unknown');
CREATE INDEX callwarden_by_tenant_state ON callwarden_operations (tenant, state, seq, until);
CREATE UNIQUE INDEX callwarden_one_per_equal ON callwarden_operations (equal) WHERE state IN ('running', 'unknown');
CREATE INDEX callwarden_by_state ON callwarden_operations (state, seq);
CREATE INDEX callwarden_by_run ON callwarden_operations (run);
CREATE UNIQUE INDEX callwarden_one_per_identity ON callwarden_operations (identity) WHERE NOT (state IN ('failed', 'denied', 'expired'));
CREATE INDEX callwarden_untold ON callwarden_operations (owner) WHERE untold = 1;
CREATE UNIQUE INDEX callwarden_one_per_conversation ON callwarden_runs (conversation) WHERE holder IS NOT NULL;
CREATE INDEX callwarden_runs_by_conversation ON callwarden_runs (conversation, seq);
CREATE INDEX callwarden_links_by_operation ON callwarden_links (operation);
COMMIT;
