Description: Contiv's etcd on EKS
Outputs:
  AlarmTopic: {Value: '${ContivMonitoringTopic803A7C35}'}
  ClientSecretproxy9FD640DC: {Description: proxy, Value: '${ContivBackingClientproxy4A8BDB80}'}
  ContivBackingOutputEndpoint60C429D0: {Description: Endpoint of the etcd cluster platform-contiv, Value: 'http://127.0.0.1:22379'}
  ContivBackingOutputLogGroup4066DD1D: {Description: Log group of the etcd cluster platform-contiv, Value: '${ContivLogs8968BC94}'}
  ContivBackingOutputSecretOfTheClientProxyE07D5275: {Description: Secret of the client proxy of the etcd cluster platform-contiv, Value: '${ContivBackingClientproxy4A8BDB80}'}
  ContivBackingOutputVaultDDE51731: {Description: Vault of the etcd cluster platform-contiv, Value: '${ContivBackingVaultBucketB70A8797}'}
  Endpoint: {Value: 'http://127.0.0.1:22379'}
  GuardsDigest7FEEDAE7:
    Description: Changes when a guarded setting does
    Value:
      Fn::Select:
      - 0
      - [8dad2612, '${Settings}', '${NetworkVpcId}', '${NetworkCidr}', '${NetworkZones}', '${EtcdNamespace}', '${EtcdClients}', '${EtcdLockBackups}', '${EksServiceCidr}', '${ContivKubernetesName}', '${ContivUid}',
        '${ContivGid}', '${ContivClientPort}', '${ContivPeerPort}', '${ContivDataDir}', '${ContivConfDir}']
  Vault: {Value: '${ContivBackingVaultBucketB70A8797}'}
Resources:
  ContivAdmission61BBB891:
    DeletionPolicy: Delete
    Properties:
      ClusterName: ${import platform-eks:ExportsOutputRefEksControlPlaneCluster2C88420868BFC647}
      Manifest:
        JSON:
        - apiVersion: admissionregistration.k8s.io/v1
          kind: ValidatingAdmissionPolicy
          metadata:
            labels: {aws.cdk.eks/prune-c8cc5b8fb305f5c8e6e55557a2b608a6ac9297e908: ''}
            name: contiv-etcd
          spec:
            failurePolicy: Fail
            matchConditions:
            - {expression: 'object.spec.?serviceAccountName.orValue('''') in ["contiv-etcd", "contiv-etcd-proxy"]', name: accounts}
            matchConstraints:
              namespaceSelector:
                matchLabels: {kubernetes.io/metadata.name: kube-system}
              resourceRules:
              - apiGroups: ['']
                apiVersions: [v1]
                operations: [CREATE, UPDATE]
                resources: [pods, pods/ephemeralcontainers]
            validations:
            - {expression: '!object.spec.?hostIPC.orValue(false)', message: hostIPC is not allowed}
            - {expression: '!object.spec.?hostPID.orValue(false)', message: hostPID is not allowed}
            - {expression: 'variables.containers.all(c, !c.?securityContext.?privileged.orValue(false))', message: privileged containers are not allowed}
            - {expression: 'variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))', message: 'host ports are not allowed: on the host network, declare no ports'}
            - {expression: 'variables.containers.all(c, size(c.?securityContext.?capabilities.?add.orValue([])) == 0)', message: capabilities may not be added}
            - {expression: 'variables.containers.all(c, ''ALL'' in c.?securityContext.?capabilities.?drop.orValue([]) || ["KILL", "MKNOD", "SETUID", "SETGID"].all(name, name in c.?securityContext.?capabilities.?drop.orValue([])))',
              message: 'containers must drop ALL, or each of KILL, MKNOD, SETUID, SETGID'}
            - {expression: 'variables.containers.all(c, c.?securityContext.?readOnlyRootFilesystem.orValue(false))', message: readOnlyRootFilesystem must be true}
            - {expression: 'variables.containers.all(c, c.?securityContext.?runAsUser.or(object.spec.?securityContext.?runAsUser).orValue(0) == 823)', message: runAsUser must be 823}
            - {expression: 'variables.containers.all(c, c.?securityContext.?runAsGroup.or(object.spec.?securityContext.?runAsGroup).orValue(0) == 823)', message: runAsGroup must be 823}
            - {expression: 'object.spec.?securityContext.?fsGroup.orValue(0) == 823', message: fsGroup must be 823}
            - {expression: 'object.spec.?securityContext.?supplementalGroups.orValue([]).all(group, group == 823)', message: supplementalGroups may hold only 823}
            - {expression: '!object.spec.?securityContext.?seLinuxOptions.hasValue() && variables.containers.all(c, !c.?securityContext.?seLinuxOptions.hasValue())', message: seLinuxOptions may not be set}
            - {expression: 'variables.volumes.all(v, has(v.emptyDir) || has(v.hostPath) || has(v.secret) || has(v.projected))', message: 'volumes must be emptyDir, hostPath, secret or projected'}
            - {expression: 'variables.volumes.all(v, !has(v.hostPath) || v.hostPath.path in ["/var/lib/contiv-etcd", "/etc/contiv-etcd"])', message: host paths are limited to /var/lib/contiv-etcd and /etc/contiv-etcd}
            - {expression: 'object.spec.serviceAccountName == "contiv-etcd" || variables.volumes.all(v, !has(v.hostPath))', message: only the service account contiv-etcd may mount host paths}
            variables:
            - {expression: 'object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])', name: containers}
            - {expression: 'object.spec.?volumes.orValue([])', name: volumes}
        - apiVersion: admissionregistration.k8s.io/v1
          kind: ValidatingAdmissionPolicyBinding
          metadata:
            labels: {aws.cdk.eks/prune-c8cc5b8fb305f5c8e6e55557a2b608a6ac9297e908: ''}
            name: contiv-etcd
          spec:
            policyName: contiv-etcd
            validationActions: [Deny]
      PruneLabel: aws.cdk.eks/prune-c8cc5b8fb305f5c8e6e55557a2b608a6ac9297e908
      ServiceToken: ${import platform-eks:ExportsOutputFnGetAttEksControlPlaneClusterKubectlProviderframeworkonEvent3F442341ArnC7AC727F}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  ContivBackingAgentPolicy8BA76BC8:
    Properties:
      Description: ''
      Path: /
      PolicyDocument:
        Statement:
        - Action: ['s3:AbortMultipartUpload', 's3:DeleteObject', 's3:GetObject', 's3:GetObjectVersion', 's3:PutObject']
          Effect: Allow
          Resource: ${ContivBackingVaultBucketB70A8797.Arn}/*
        - Action: ['s3:ListBucket', 's3:ListBucketVersions']
          Effect: Allow
          Resource: ${ContivBackingVaultBucketB70A8797.Arn}
        - Action: ['kms:GetPublicKey', 'kms:Sign']
          Effect: Allow
          Resource: ${ContivBackingCaKeyBAFFB955.Arn}
        - Action: ['kms:Decrypt', 'kms:GenerateDataKey']
          Condition:
            StringEquals:
              kms:ViaService: ['s3.${AWS::Region}.amazonaws.com', 'secretsmanager.${AWS::Region}.amazonaws.com']
          Effect: Allow
          Resource: ${ContivBackingEncryptionKey23C69585.Arn}
        - Action: ['secretsmanager:GetSecretValue', 'secretsmanager:PutSecretValue']
          Effect: Allow
          Resource: ${ContivBackingClientproxy4A8BDB80}
        Version: '2012-10-17'
    Type: AWS::IAM::ManagedPolicy
  ContivBackingCaKeyBAFFB955:
    DeletionPolicy: RetainExceptOnCreate
    Properties:
      Description: Signs the certificates of platform-contiv/Contiv/Backing
      KeyPolicy:
        Statement:
        - Action: kms:*
          Effect: Allow
          Principal: {AWS: 'arn:${AWS::Partition}:iam::${AWS::AccountId}:root'}
          Resource: '*'
        Version: '2012-10-17'
      KeySpec: ECC_NIST_P256
      KeyUsage: SIGN_VERIFY
    Type: AWS::KMS::Key
    UpdateReplacePolicy: Retain
  ContivBackingClientproxy4A8BDB80:
    DeletionPolicy: Delete
    Properties: {Description: The certificate of the etcd client proxy, KmsKeyId: '${ContivBackingEncryptionKey23C69585.Arn}'}
    Type: AWS::SecretsManager::Secret
    UpdateReplacePolicy: Delete
  ContivBackingEncryptionKey23C69585:
    DeletionPolicy: RetainExceptOnCreate
    Properties:
      Description: Encrypts the backups and client secrets of platform-contiv/Contiv/Backing
      EnableKeyRotation: true
      KeyPolicy:
        Statement:
        - Action: kms:*
          Effect: Allow
          Principal: {AWS: 'arn:${AWS::Partition}:iam::${AWS::AccountId}:root'}
          Resource: '*'
        - Action: ['kms:Decrypt', 'kms:Describe*', 'kms:Encrypt', 'kms:GenerateDataKey*', 'kms:ReEncrypt*']
          Condition:
            ArnLike: {'kms:EncryptionContext:aws:logs:arn': 'arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:*'}
          Effect: Allow
          Principal: {Service: 'logs.${AWS::Region}.amazonaws.com'}
          Resource: '*'
        - Action: ['kms:Decrypt', 'kms:GenerateDataKey*']
          Condition:
            StringEquals: {'aws:SourceAccount': '${AWS::AccountId}'}
          Effect: Allow
          Principal: {Service: cloudwatch.amazonaws.com}
          Resource: '*'
        Version: '2012-10-17'
    Type: AWS::KMS::Key
    UpdateReplacePolicy: Retain
  ContivBackingVaultAccessLogsC226B43D:
    DeletionPolicy: RetainExceptOnCreate
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
        - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      LifecycleConfiguration:
        Rules:
        - ExpirationInDays: 90
          NoncurrentVersionExpiration: {NoncurrentDays: 1}
          Status: Enabled
      PublicAccessBlockConfiguration: {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      VersioningConfiguration: {Status: Enabled}
    Type: AWS::S3::Bucket
    UpdateReplacePolicy: Retain
  ContivBackingVaultAccessLogsPolicy73289762:
    DeletionPolicy: RetainExceptOnCreate
    Properties:
      Bucket: ${ContivBackingVaultAccessLogsC226B43D}
      PolicyDocument:
        Statement:
        - Action: s3:*
          Condition:
            Bool: {'aws:SecureTransport': 'false'}
          Effect: Deny
          Principal: {AWS: '*'}
          Resource: ['${ContivBackingVaultAccessLogsC226B43D.Arn}', '${ContivBackingVaultAccessLogsC226B43D.Arn}/*']
        - Action: s3:PutObject
          Condition:
            ArnLike: {'aws:SourceArn': '${ContivBackingVaultBucketB70A8797.Arn}'}
            StringEquals: {'aws:SourceAccount': '${AWS::AccountId}'}
          Effect: Allow
          Principal: {Service: logging.s3.amazonaws.com}
          Resource: ${ContivBackingVaultAccessLogsC226B43D.Arn}/*
        Version: '2012-10-17'
    Type: AWS::S3::BucketPolicy
    UpdateReplacePolicy: Retain
  ContivBackingVaultBucketB70A8797:
    DeletionPolicy: RetainExceptOnCreate
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
        - BucketKeyEnabled: true
          ServerSideEncryptionByDefault: {KMSMasterKeyID: '${ContivBackingEncryptionKey23C69585.Arn}', SSEAlgorithm: 'aws:kms'}
      LifecycleConfiguration:
        Rules:
        - AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}
          ExpiredObjectDeleteMarker: true
          NoncurrentVersionExpiration: {NoncurrentDays: 7}
          Status: Enabled
      LoggingConfiguration: {DestinationBucketName: '${ContivBackingVaultAccessLogsC226B43D}'}
      PublicAccessBlockConfiguration: {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      VersioningConfiguration: {Status: Enabled}
    Type: AWS::S3::Bucket
    UpdateReplacePolicy: Retain
  ContivBackingVaultBucketPolicy2981E066:
    DeletionPolicy: RetainExceptOnCreate
    Properties:
      Bucket: ${ContivBackingVaultBucketB70A8797}
      PolicyDocument:
        Statement:
        - Action: s3:*
          Condition:
            Bool: {'aws:SecureTransport': 'false'}
          Effect: Deny
          Principal: {AWS: '*'}
          Resource: ['${ContivBackingVaultBucketB70A8797.Arn}', '${ContivBackingVaultBucketB70A8797.Arn}/*']
        - Action: s3:DeleteObjectVersion
          Effect: Deny
          Principal: {AWS: '*'}
          Resource: ${ContivBackingVaultBucketB70A8797.Arn}/*
          Sid: KeepOldVersions
        Version: '2012-10-17'
    Type: AWS::S3::BucketPolicy
    UpdateReplacePolicy: Retain
  ContivLogs8968BC94:
    DeletionPolicy: RetainExceptOnCreate
    Properties: {KmsKeyId: '${ContivBackingEncryptionKey23C69585.Arn}', RetentionInDays: 14}
    Type: AWS::Logs::LogGroup
    UpdateReplacePolicy: Retain
  ContivMemberAccountLogPolicy01E7CE40:
    Properties:
      Description: ''
      Path: /
      PolicyDocument:
        Statement:
        - Action: ['logs:CreateLogStream', 'logs:PutLogEvents']
          Effect: Allow
          Resource: ${ContivLogs8968BC94.Arn}
        - Action: ['kms:Decrypt', 'kms:GenerateDataKey']
          Condition:
            StringEquals:
              kms:ViaService: ['logs.${AWS::Region}.amazonaws.com']
          Effect: Allow
          Resource: ${ContivBackingEncryptionKey23C69585.Arn}
        Version: '2012-10-17'
    Type: AWS::IAM::ManagedPolicy
  ContivMemberAccountManifest40DEE197:
    DeletionPolicy: Delete
    Properties:
      ClusterName: ${import platform-eks:ExportsOutputRefEksControlPlaneCluster2C88420868BFC647}
      Manifest:
        JSON:
        - apiVersion: v1
          kind: ServiceAccount
          metadata:
            annotations: {eks.amazonaws.com/role-arn: '${ContivMemberAccountRole9CF8DBB8.Arn}'}
            labels: {aws.cdk.eks/prune-c87a8167c84196bd9644ed24972e2af3fe9ce30d46: ''}
            name: contiv-etcd
            namespace: kube-system
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRole
          metadata:
            labels: {aws.cdk.eks/prune-c87a8167c84196bd9644ed24972e2af3fe9ce30d46: ''}
            name: contiv-etcd
          rules:
          - apiGroups: ['']
            resources: [nodes]
            verbs: [list, watch]
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata:
            labels: {aws.cdk.eks/prune-c87a8167c84196bd9644ed24972e2af3fe9ce30d46: ''}
            name: contiv-etcd
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: contiv-etcd}
          subjects:
          - {kind: ServiceAccount, name: contiv-etcd, namespace: kube-system}
      PruneLabel: aws.cdk.eks/prune-c87a8167c84196bd9644ed24972e2af3fe9ce30d46
      ServiceToken: ${import platform-eks:ExportsOutputFnGetAttEksControlPlaneClusterKubectlProviderframeworkonEvent3F442341ArnC7AC727F}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  ContivMemberAccountRole9CF8DBB8:
    Properties:
      AssumeRolePolicyDocument:
        JSON:
          Statement:
          - Action: sts:AssumeRoleWithWebIdentity
            Condition:
              StringEquals: {? '{''Fn::Select'': [1, {''Fn::Split'': ['':oidc-provider/'', ''${import platform-eks:ExportsOutputRefEksControlPlaneClusterOidcProviderNative1916483AEAED63BD}'']}]}:aud' : sts.amazonaws.com,
                ? '{''Fn::Select'': [1, {''Fn::Split'': ['':oidc-provider/'', ''${import platform-eks:ExportsOutputRefEksControlPlaneClusterOidcProviderNative1916483AEAED63BD}'']}]}:sub' : 'system:serviceaccount:kube-system:contiv-etcd'}
            Effect: Allow
            Principal: {Federated: '${import platform-eks:ExportsOutputRefEksControlPlaneClusterOidcProviderNative1916483AEAED63BD}'}
          Version: '2012-10-17'
      ManagedPolicyArns: ['${ContivBackingAgentPolicy8BA76BC8}', '${ContivMemberAccountLogPolicy01E7CE40}']
    Type: AWS::IAM::Role
  ContivMembersD8D21651:
    DeletionPolicy: Delete
    DependsOn: [ContivAdmission61BBB891, ContivMemberAccountLogPolicy01E7CE40, ContivMemberAccountManifest40DEE197, ContivMemberAccountRole9CF8DBB8, ContivNodesGroupC8CDD3EA, ContivNodesLaunchTemplate5FC4BCF4,
      ContivNodesRole47AE8F06]
    Properties:
      ClusterName: ${import platform-eks:ExportsOutputRefEksControlPlaneCluster2C88420868BFC647}
      Manifest:
        JSON:
        - apiVersion: apps/v1
          kind: DaemonSet
          metadata:
            labels: {aws.cdk.eks/prune-c80bb3c811bcc9a73e45a95b3d07483b0d0bcdbb7a: '', name: contiv-etcd}
            name: contiv-etcd
            namespace: kube-system
          spec:
            minReadySeconds: 5
            selector:
              matchLabels: {name: contiv-etcd}
            template:
              metadata:
                labels: {name: contiv-etcd}
              spec:
                affinity:
                  nodeAffinity:
                    requiredDuringSchedulingIgnoredDuringExecution:
                      nodeSelectorTerms:
                      - matchExpressions:
                        - key: contiv-etcd
                          operator: In
                          values: [member]
                        - key: eks.amazonaws.com/compute-type
                          operator: NotIn
                          values: [fargate]
                containers:
                - env:
                  - {name: AGENT_CLUSTER, value: platform-contiv}
                  - {name: AGENT_BUCKET, value: '${ContivBackingVaultBucketB70A8797}'}
                  - {name: AGENT_CA_KEY, value: '${ContivBackingCaKeyBAFFB955.Arn}'}
                  - {name: AGENT_MEMBERS, value: '3'}
                  - {name: AGENT_QUOTA_BYTES, value: '536870912'}
                  - {name: AGENT_DNS_NAMES, value: '["contiv-etcd"]'}
                  - {name: AGENT_CLIENTS, value: '{"proxy":"${ContivBackingClientproxy4A8BDB80}"}'}
                  - {name: AGENT_CLIENT_PORT, value: '22379'}
                  - {name: AGENT_PEER_PORT, value: '22380'}
                  - {name: AGENT_LOG_GROUP, value: '${ContivLogs8968BC94}'}
                  - {name: AGENT_DATA_DIR, value: /var/lib/contiv-etcd}
                  - {name: AGENT_CONF_DIR, value: /etc/contiv-etcd}
                  - {name: AGENT_V2, value: 'true'}
                  - {name: AGENT_NODE_SELECTOR, value: contiv-etcd=member}
                  - {name: AWS_EC2_METADATA_DISABLED, value: 'true'}
                  - name: AGENT_NODE_NAME
                    valueFrom:
                      fieldRef: {fieldPath: spec.nodeName}
                  - name: AGENT_NODE_ADDRESS
                    valueFrom:
                      fieldRef: {fieldPath: status.hostIP}
                  image: ${AWS::AccountId}.dkr.ecr.${AWS::Region}.${AWS::URLSuffix}/cdk-hnb659fds-container-assets-${AWS::AccountId}-${AWS::Region}:HASH
                  livenessProbe:
                    exec:
                      command: [python, -m, etcd_agent.runtime.probe, healthy]
                    failureThreshold: 6
                    periodSeconds: 20
                    timeoutSeconds: 10
                  name: etcd
                  readinessProbe:
                    exec:
                      command: [python, -m, etcd_agent.runtime.probe, ready]
                    periodSeconds: 5
                    timeoutSeconds: 10
                  resources:
                    requests: {cpu: 250m, memory: 512Mi}
                  securityContext:
                    allowPrivilegeEscalation: false
                    capabilities:
                      drop: [ALL]
                    readOnlyRootFilesystem: true
                  startupProbe:
                    exec:
                      command: [python, -m, etcd_agent.runtime.probe, healthy]
                    failureThreshold: 360
                    periodSeconds: 5
                    timeoutSeconds: 10
                  volumeMounts:
                  - {mountPath: /var/lib/contiv-etcd, name: data}
                  - {mountPath: /etc/contiv-etcd, name: conf}
                - env:
                  - {name: PROXY_CONFIG, value: '{"port": 22379, "node_selector": "contiv-etcd=member", "server_name": "contiv-etcd", "secret": "${ContivBackingClientproxy4A8BDB80}", "secret_seconds": 300,
                      "state_dir": "/run/proxy"}'}
                  - {name: AWS_EC2_METADATA_DISABLED, value: 'true'}
                  image: ${AWS::AccountId}.dkr.ecr.${AWS::Region}.${AWS::URLSuffix}/cdk-hnb659fds-container-assets-${AWS::AccountId}-${AWS::Region}:HASH
                  livenessProbe:
                    periodSeconds: 20
                    tcpSocket: {host: 127.0.0.1, port: 22379}
                    timeoutSeconds: 5
                  name: proxy
                  readinessProbe:
                    httpGet: {host: 127.0.0.1, path: /version, port: 22379}
                    periodSeconds: 5
                    timeoutSeconds: 5
                  resources:
                    limits: {memory: 384Mi}
                    requests: {cpu: 25m, memory: 96Mi}
                  securityContext:
                    allowPrivilegeEscalation: false
                    capabilities:
                      drop: [ALL]
                    readOnlyRootFilesystem: true
                  startupProbe:
                    failureThreshold: 900
                    periodSeconds: 2
                    tcpSocket: {host: 127.0.0.1, port: 22379}
                  volumeMounts:
                  - {mountPath: /run/proxy, name: proxy}
                dnsPolicy: Default
                hostNetwork: true
                nodeSelector: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
                priorityClassName: system-node-critical
                securityContext:
                  fsGroup: 823
                  runAsGroup: 823
                  runAsNonRoot: true
                  runAsUser: 823
                  seccompProfile: {type: RuntimeDefault}
                serviceAccountName: contiv-etcd
                tolerations:
                - {operator: Exists}
                volumes:
                - hostPath: {path: /var/lib/contiv-etcd, type: Directory}
                  name: data
                - hostPath: {path: /etc/contiv-etcd, type: Directory}
                  name: conf
                - emptyDir: {medium: Memory, sizeLimit: 1Mi}
                  name: proxy
            updateStrategy:
              rollingUpdate: {maxUnavailable: 1}
              type: RollingUpdate
      PruneLabel: aws.cdk.eks/prune-c80bb3c811bcc9a73e45a95b3d07483b0d0bcdbb7a
      ServiceToken: ${import platform-eks:ExportsOutputFnGetAttEksControlPlaneClusterKubectlProviderframeworkonEvent3F442341ArnC7AC727F}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  ContivMonitoringDashboard72CCF56C:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      DashboardBody:
        JSON:
          widgets:
          - height: 3
            properties:
              alarms: ['${ContivMonitoringnoleader69120303.Arn}', '${ContivMonitoringtoofewvoters1E2823A8.Arn}', '${ContivMonitoringvoterscrowdedinonezoneBD1F8C81.Arn}', '${ContivMonitoringstalebackupD9BDF0A6.Arn}',
                '${ContivMonitoringbackupunproven10CE2FE3.Arn}', '${ContivMonitoringcorruptdata0875B642.Arn}', '${ContivMonitoringdatabasenearquota50361412.Arn}', '${ContivMonitoringfulldatabaserefuseswrites5A89664B.Arn}',
                '${ContivMonitoringkilledformemoryCEF67929.Arn}', '${ContivMonitoringslowdiskE88E9EFB.Arn}', '${ContivMonitoringcertificatenearexpiry9514F7AC.Arn}', '${ContivMonitoringrecoverymayhavelostwrites0D4D6A72.Arn}',
                '${ContivMonitoringclientshutout5447AE7D.Arn}', '${ContivMonitoringsilence36A7A03A.Arn}']
              title: platform-contiv
            type: alarm
            width: 24
            x: 0
            y: 0
          - height: 6
            properties:
              metrics:
              - - {expression: 'SEARCH(''{EtcdEksPlatform,Cluster,Member} Cluster="platform-contiv" MetricName="CpuUsedVcpus"'', ''Average'')', label: '${PROP(''Dim.Member'')}', period: 60}
              region: ${AWS::Region}
              title: CPU of each member, in vCPUs
              view: timeSeries
              yAxis:
                left: {min: 0, showUnits: false}
            type: metric
            width: 8
            x: 0
            y: 3
          - height: 6
            properties:
              metrics:
              - - {expression: 'SEARCH(''{EtcdEksPlatform,Cluster,Member} Cluster="platform-contiv" MetricName="MemoryUsedBytes"'', ''Maximum'')', label: '${PROP(''Dim.Member'')}', period: 60}
              region: ${AWS::Region}
              title: Memory of each member, in bytes
              view: timeSeries
              yAxis:
                left: {min: 0, showUnits: false}
            type: metric
            width: 8
            x: 8
            y: 3
          - height: 6
            properties:
              metrics:
              - - EtcdEksPlatform
                - MemoryKills
                - Cluster
                - platform-contiv
                - {label: All members, period: 60, stat: Sum}
              region: ${AWS::Region}
              title: Kills for memory
              view: timeSeries
              yAxis:
                left: {min: 0, showUnits: false}
            type: metric
            width: 8
            x: 16
            y: 3
          - height: 6
            properties:
              metrics:
              - - {expression: requests / PERIOD(requests), label: Requests, period: 60}
              - - EtcdEksPlatform
                - Requests
                - Cluster
                - platform-contiv
                - {id: requests, label: Requests, period: 60, stat: Sum, visible: false}
              - - {expression: errors / PERIOD(errors), label: Errors, period: 60}
              - - EtcdEksPlatform
                - Errors
                - Cluster
                - platform-contiv
                - {id: errors, label: Errors, period: 60, stat: Sum, visible: false}
              region: ${AWS::Region}
              title: Requests and errors a second
              view: timeSeries
              yAxis:
                left: {min: 0, showUnits: false}
            type: metric
            width: 8
            x: 0
            y: 9
          - height: 6
            properties:
              metrics:
              - - EtcdEksPlatform
                - ReadMilliseconds
                - Cluster
                - platform-contiv
                - {label: Reads, period: 60, stat: Maximum}
              - - EtcdEksPlatform
                - WriteMilliseconds
                - Cluster
                - platform-contiv
                - {label: Writes, period: 60, stat: Maximum}
              - - EtcdEksPlatform
                - WalFsyncMilliseconds
                - Cluster
                - platform-contiv
                - {label: WAL fsync, period: 60, stat: Maximum}
              region: ${AWS::Region}
              title: Latency on the slowest member, in milliseconds
              view: timeSeries
              yAxis:
                left: {min: 0, showUnits: false}
            type: metric
            width: 8
            x: 8
            y: 9
          - height: 6
            properties:
              metrics:
              - - EtcdEksPlatform
                - Watchers
                - Cluster
                - platform-contiv
                - {label: Watchers on the busiest member, period: 60, stat: Maximum}
              - - EtcdEksPlatform
                - Watchers
                - Cluster
                - platform-contiv
                - {label: Watchers on the average member, period: 60}
              - - EtcdEksPlatform
                - Leases
                - Cluster
                - platform-contiv
                - {label: Leases, period: 60, stat: Maximum}
              region: ${AWS::Region}
              title: Watchers and leases
              view: timeSeries
              yAxis:
                left: {min: 0, showUnits: false}
            type: metric
            width: 8
            x: 16
            y: 9
          - height: 6
            properties:
              metrics:
              - - EtcdEksPlatform
                - DatabaseInUseBytes
                - Cluster
                - platform-contiv
                - {label: In use, period: 60, stat: Maximum}
              - - EtcdEksPlatform
                - DatabaseLiveBytes
                - Cluster
                - platform-contiv
                - {label: 'Live keys, when measured', period: 60, stat: Maximum}
              - - EtcdEksPlatform
                - DatabaseHistoryBytes
                - Cluster
                - platform-contiv
                - {label: 'History, when measured', period: 60, stat: Maximum}
              - - EtcdEksPlatform
                - DatabaseFreeBytes
                - Cluster
                - platform-contiv
                - {label: Free pages, period: 60, stat: Maximum}
              region: ${AWS::Region}
              title: Database, in bytes
              view: timeSeries
              yAxis:
                left: {min: 0, showUnits: false}
            type: metric
            width: 8
            x: 0
            y: 15
          - height: 6
            properties:
              annotations:
                horizontal:
                - {label: Limit, value: 100, yAxis: left}
              metrics:
              - - EtcdEksPlatform
                - QuotaUsedPercent
                - Cluster
                - platform-contiv
                - {label: Fullest member, period: 60, stat: Maximum}
              region: ${AWS::Region}
              title: Quota used, in percent
              view: timeSeries
              yAxis:
                left: {min: 0, showUnits: false}
            type: metric
            width: 8
            x: 8
            y: 15
          - height: 6
            properties:
              metrics:
              - - EtcdEksPlatform
                - Voters
                - Cluster
                - platform-contiv
                - {label: Voters, period: 60, stat: Minimum}
              - - EtcdEksPlatform
                - LeaderChanges
                - Cluster
                - platform-contiv
                - {label: Leader changes, period: 60, stat: Sum}
              region: ${AWS::Region}
              title: Voters and leader changes
              view: timeSeries
              yAxis:
                left: {min: 0, showUnits: false}
            type: metric
            width: 8
            x: 16
            y: 15
          - height: 6
            properties: {query: 'SOURCE ''${ContivLogs8968BC94}'' | fields @timestamp, @logStream, @message

                | filter @message not like /"event": "metrics"/

                | sort @timestamp desc

                | limit 100', region: '${AWS::Region}', title: Log, view: table}
            type: log
            width: 24
            x: 0
            y: 21
    Type: AWS::CloudWatch::Dashboard
  ContivMonitoringTopic803A7C35:
    DependsOn: [ContivMembersD8D21651]
    Properties: {KmsMasterKeyId: '${ContivBackingEncryptionKey23C69585.Arn}'}
    Type: AWS::SNS::Topic
  ContivMonitoringTopicPolicy108DA932:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      PolicyDocument:
        Statement:
        - Action: sns:Publish
          Condition:
            Bool: {'aws:SecureTransport': 'false'}
          Effect: Deny
          Principal: '*'
          Resource: ${ContivMonitoringTopic803A7C35}
          Sid: AllowPublishThroughSSLOnly
        - Action: sns:Publish
          Condition:
            StringEquals: {'aws:SourceAccount': '${AWS::AccountId}'}
          Effect: Allow
          Principal: {Service: cloudwatch.amazonaws.com}
          Resource: ${ContivMonitoringTopic803A7C35}
          Sid: '1'
        Version: '2012-10-17'
      Topics: ['${ContivMonitoringTopic803A7C35}']
    Type: AWS::SNS::TopicPolicy
  ContivMonitoringbackupunproven10CE2FE3:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Backup unproven. What to do: docs/runbook.md#backup-unproven'
      AlarmName: platform-contiv-backup-unproven
      ComparisonOperator: GreaterThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 1
      MetricName: BackupUnproven
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Maximum
      Threshold: 0
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringcertificatenearexpiry9514F7AC:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Certificate near expiry. What to do: docs/runbook.md#certificate-near-expiry'
      AlarmName: platform-contiv-certificate-near-expiry
      ComparisonOperator: LessThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 10
      MetricName: CertificateLifeLeftPercent
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Minimum
      Threshold: 50
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringclientshutout5447AE7D:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Client shut out. What to do: docs/runbook.md#client-shut-out'
      AlarmName: platform-contiv-client-shut-out
      ComparisonOperator: GreaterThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 5
      MetricName: ClientProblems
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Minimum
      Threshold: 0
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringcorruptdata0875B642:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Corrupt data. What to do: docs/runbook.md#corrupt-data'
      AlarmName: platform-contiv-corrupt-data
      ComparisonOperator: GreaterThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 3
      MetricName: Corrupt
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Maximum
      Threshold: 0
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringdatabasenearquota50361412:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Database near quota. What to do: docs/runbook.md#database-near-quota'
      AlarmName: platform-contiv-database-near-quota
      ComparisonOperator: GreaterThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 5
      MetricName: QuotaUsedPercent
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Maximum
      Threshold: 80
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringfulldatabaserefuseswrites5A89664B:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Full database refuses writes. What to do: docs/runbook.md#full-database-refuses-writes'
      AlarmName: platform-contiv-full-database-refuses-writes
      ComparisonOperator: GreaterThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 3
      MetricName: DatabaseFull
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Maximum
      Threshold: 0
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringkilledformemoryCEF67929:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Killed for memory. What to do: docs/runbook.md#killed-for-memory'
      AlarmName: platform-contiv-killed-for-memory
      ComparisonOperator: GreaterThanThreshold
      DatapointsToAlarm: 1
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 15
      MetricName: MemoryKills
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Sum
      Threshold: 0
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringnoleader69120303:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: No leader. What to do: docs/runbook.md#no-leader'
      AlarmName: platform-contiv-no-leader
      ComparisonOperator: LessThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 2
      MetricName: HasLeader
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Maximum
      Threshold: 1
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringrecoverymayhavelostwrites0D4D6A72:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Recovery may have lost writes. What to do: docs/runbook.md#recovery-may-have-lost-writes'
      AlarmName: platform-contiv-recovery-may-have-lost-writes
      ComparisonOperator: GreaterThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 1
      MetricName: LossyRecovery
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Maximum
      Threshold: 0
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringsilence36A7A03A:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Silence. What to do: docs/runbook.md#silence'
      AlarmName: platform-contiv-silence
      ComparisonOperator: LessThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 5
      MetricName: HasLeader
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: SampleCount
      Threshold: 1
      TreatMissingData: breaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringslowdiskE88E9EFB:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Slow disk. What to do: docs/runbook.md#slow-disk'
      AlarmName: platform-contiv-slow-disk
      ComparisonOperator: GreaterThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 10
      MetricName: WalFsyncMilliseconds
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Maximum
      Threshold: 25
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringstalebackupD9BDF0A6:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Stale backup. What to do: docs/runbook.md#stale-backup'
      AlarmName: platform-contiv-stale-backup
      ComparisonOperator: GreaterThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 3
      MetricName: BackupAgeSeconds
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Maximum
      Threshold: 120
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringtoofewvoters1E2823A8:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Too few voters. What to do: docs/runbook.md#too-few-voters'
      AlarmName: platform-contiv-too-few-voters
      ComparisonOperator: LessThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 10
      MetricName: Voters
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Minimum
      Threshold: 3
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivMonitoringvoterscrowdedinonezoneBD1F8C81:
    DependsOn: [ContivMembersD8D21651]
    Properties:
      AlarmActions: ['${ContivMonitoringTopic803A7C35}']
      AlarmDescription: 'platform-contiv: Voters crowded in one zone. What to do: docs/runbook.md#voters-crowded-in-one-zone'
      AlarmName: platform-contiv-voters-crowded-in-one-zone
      ComparisonOperator: GreaterThanThreshold
      Dimensions:
      - {Name: Cluster, Value: platform-contiv}
      EvaluationPeriods: 30
      MetricName: ZoneHoldsQuorum
      Namespace: EtcdEksPlatform
      OKActions: ['${ContivMonitoringTopic803A7C35}']
      Period: 60
      Statistic: Minimum
      Threshold: 0
      TreatMissingData: notBreaching
    Type: AWS::CloudWatch::Alarm
  ContivNodesGroupC8CDD3EA:
    Properties:
      AmiType: AL2023_x86_64_STANDARD
      CapacityType: ON_DEMAND
      ClusterName: ${import platform-eks:ExportsOutputRefEksControlPlaneCluster2C88420868BFC647}
      Labels: {contiv-etcd: member}
      LaunchTemplate: {Id: '${ContivNodesLaunchTemplate5FC4BCF4}', Version: '${ContivNodesLaunchTemplate5FC4BCF4.LatestVersionNumber}'}
      NodeRepairConfig: {Enabled: true, MaxParallelNodesRepairedCount: 1}
      NodeRole: ${ContivNodesRole47AE8F06.Arn}
      ScalingConfig: {DesiredSize: 3, MaxSize: 3, MinSize: 3}
      Subnets: ['${import platform-network:ExportsOutputRefVpcprivateSubnet1SubnetCEAD37168693D373}', '${import platform-network:ExportsOutputRefVpcprivateSubnet2Subnet2DE7549CDF5ACE3D}', '${import platform-network:ExportsOutputRefVpcprivateSubnet3SubnetA5AC68D907737EDC}']
      Taints:
      - {Effect: NO_SCHEDULE, Key: contiv-etcd, Value: member}
      UpdateConfig: {MaxUnavailable: 1}
      Version: '1.36'
    Type: AWS::EKS::Nodegroup
  ContivNodesLaunchTemplate5FC4BCF4:
    Properties:
      LaunchTemplateData:
        BlockDeviceMappings:
        - DeviceName: /dev/xvda
          Ebs: {Encrypted: true, VolumeSize: 20, VolumeType: gp3}
        InstanceType: t3.medium
        MetadataOptions: {HttpPutResponseHopLimit: 1, HttpTokens: required}
        TagSpecifications:
        - ResourceType: instance
          Tags:
          - {Key: Name, Value: platform-contiv/Contiv/Nodes/LaunchTemplate}
        - ResourceType: volume
          Tags:
          - {Key: Name, Value: platform-contiv/Contiv/Nodes/LaunchTemplate}
        UserData: {'Fn::Base64': "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\nContent-Type: text/x-shellscript; charset=\"us-ascii\"\n\n#!/bin/bash\nset -euo pipefail\ngroupadd\
            \ --system --non-unique --gid 823 contivetcd\nuseradd --system --non-unique --uid 823 --gid contivetcd \\\n  --no-create-home --home-dir /var/lib/contiv-etcd --shell /bin/false contivetcd\n\
            install --directory --owner 823 --group 823 --mode 0700 /var/lib/contiv-etcd /etc/contiv-etcd\nchcon --recursive system_u:object_r:svirt_sandbox_file_t:s0 /var/lib/contiv-etcd /etc/contiv-etcd\n\
            \n--//--\n"}
      TagSpecifications:
      - ResourceType: launch-template
        Tags:
        - {Key: Name, Value: platform-contiv/Contiv/Nodes/LaunchTemplate}
    Type: AWS::EC2::LaunchTemplate
  ContivNodesRole47AE8F06:
    Properties:
      AssumeRolePolicyDocument:
        Statement:
        - Action: sts:AssumeRole
          Effect: Allow
          Principal: {Service: ec2.amazonaws.com}
        Version: '2012-10-17'
      ManagedPolicyArns: ['arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy', 'arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy', 'arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly']
    Type: AWS::IAM::Role
  ContivProxiesamd642E1B4573:
    DeletionPolicy: Delete
    DependsOn: [ContivAdmission61BBB891, ContivProxyAccountManifestF5D6CB6F, ContivProxyAccountPolicyD84369CD, ContivProxyAccountRole56474D4F]
    Properties:
      ClusterName: ${import platform-eks:ExportsOutputRefEksControlPlaneCluster2C88420868BFC647}
      Manifest:
        JSON:
        - apiVersion: apps/v1
          kind: DaemonSet
          metadata:
            labels: {aws.cdk.eks/prune-c81fe39ea1ee76fdc3c7148889caaa9cb739524ef1: '', name: contiv-etcd-proxy}
            name: contiv-etcd-proxy
            namespace: kube-system
          spec:
            minReadySeconds: 5
            selector:
              matchLabels: {name: contiv-etcd-proxy}
            template:
              metadata:
                labels: {name: contiv-etcd-proxy}
              spec:
                affinity:
                  nodeAffinity:
                    requiredDuringSchedulingIgnoredDuringExecution:
                      nodeSelectorTerms:
                      - matchExpressions:
                        - key: contiv-etcd
                          operator: NotIn
                          values: [member]
                        - key: eks.amazonaws.com/compute-type
                          operator: NotIn
                          values: [fargate]
                containers:
                - env:
                  - {name: PROXY_CONFIG, value: '{"port": 22379, "node_selector": "contiv-etcd=member", "server_name": "contiv-etcd", "secret": "${ContivBackingClientproxy4A8BDB80}", "secret_seconds": 300,
                      "state_dir": "/run/proxy"}'}
                  - {name: AWS_EC2_METADATA_DISABLED, value: 'true'}
                  image: ${AWS::AccountId}.dkr.ecr.${AWS::Region}.${AWS::URLSuffix}/cdk-hnb659fds-container-assets-${AWS::AccountId}-${AWS::Region}:HASH
                  livenessProbe:
                    periodSeconds: 20
                    tcpSocket: {host: 127.0.0.1, port: 22379}
                    timeoutSeconds: 5
                  name: proxy
                  readinessProbe:
                    httpGet: {host: 127.0.0.1, path: /version, port: 22379}
                    periodSeconds: 5
                    timeoutSeconds: 5
                  resources:
                    limits: {memory: 384Mi}
                    requests: {cpu: 25m, memory: 96Mi}
                  securityContext:
                    allowPrivilegeEscalation: false
                    capabilities:
                      drop: [ALL]
                    readOnlyRootFilesystem: true
                  startupProbe:
                    failureThreshold: 900
                    periodSeconds: 2
                    tcpSocket: {host: 127.0.0.1, port: 22379}
                  volumeMounts:
                  - {mountPath: /run/proxy, name: proxy}
                dnsPolicy: Default
                hostNetwork: true
                nodeSelector: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
                priorityClassName: system-node-critical
                securityContext:
                  fsGroup: 823
                  runAsGroup: 823
                  runAsNonRoot: true
                  runAsUser: 823
                  seccompProfile: {type: RuntimeDefault}
                serviceAccountName: contiv-etcd-proxy
                tolerations:
                - {operator: Exists}
                volumes:
                - emptyDir: {medium: Memory, sizeLimit: 1Mi}
                  name: proxy
            updateStrategy:
              rollingUpdate: {maxUnavailable: 10%}
              type: RollingUpdate
      PruneLabel: aws.cdk.eks/prune-c81fe39ea1ee76fdc3c7148889caaa9cb739524ef1
      ServiceToken: ${import platform-eks:ExportsOutputFnGetAttEksControlPlaneClusterKubectlProviderframeworkonEvent3F442341ArnC7AC727F}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  ContivProxyAccountManifestF5D6CB6F:
    DeletionPolicy: Delete
    Properties:
      ClusterName: ${import platform-eks:ExportsOutputRefEksControlPlaneCluster2C88420868BFC647}
      Manifest:
        JSON:
        - apiVersion: v1
          kind: ServiceAccount
          metadata:
            annotations: {eks.amazonaws.com/role-arn: '${ContivProxyAccountRole56474D4F.Arn}'}
            labels: {aws.cdk.eks/prune-c8df0f7acc6e7d24ad21529dbf2d8b0ab1313b5d66: ''}
            name: contiv-etcd-proxy
            namespace: kube-system
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRole
          metadata:
            labels: {aws.cdk.eks/prune-c8df0f7acc6e7d24ad21529dbf2d8b0ab1313b5d66: ''}
            name: contiv-etcd-proxy
          rules:
          - apiGroups: ['']
            resources: [nodes]
            verbs: [list, watch]
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata:
            labels: {aws.cdk.eks/prune-c8df0f7acc6e7d24ad21529dbf2d8b0ab1313b5d66: ''}
            name: contiv-etcd-proxy
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: contiv-etcd-proxy}
          subjects:
          - {kind: ServiceAccount, name: contiv-etcd-proxy, namespace: kube-system}
      PruneLabel: aws.cdk.eks/prune-c8df0f7acc6e7d24ad21529dbf2d8b0ab1313b5d66
      ServiceToken: ${import platform-eks:ExportsOutputFnGetAttEksControlPlaneClusterKubectlProviderframeworkonEvent3F442341ArnC7AC727F}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  ContivProxyAccountPolicyD84369CD:
    Properties:
      Description: ''
      Path: /
      PolicyDocument:
        Statement:
        - Action: ['secretsmanager:DescribeSecret', 'secretsmanager:GetSecretValue']
          Effect: Allow
          Resource: ${ContivBackingClientproxy4A8BDB80}
        - Action: kms:Decrypt
          Condition:
            StringEquals:
              kms:ViaService: ['secretsmanager.${AWS::Region}.amazonaws.com']
          Effect: Allow
          Resource: ${ContivBackingEncryptionKey23C69585.Arn}
        Version: '2012-10-17'
    Type: AWS::IAM::ManagedPolicy
  ContivProxyAccountRole56474D4F:
    Properties:
      AssumeRolePolicyDocument:
        JSON:
          Statement:
          - Action: sts:AssumeRoleWithWebIdentity
            Condition:
              StringEquals: {? '{''Fn::Select'': [1, {''Fn::Split'': ['':oidc-provider/'', ''${import platform-eks:ExportsOutputRefEksControlPlaneClusterOidcProviderNative1916483AEAED63BD}'']}]}:aud' : sts.amazonaws.com,
                ? '{''Fn::Select'': [1, {''Fn::Split'': ['':oidc-provider/'', ''${import platform-eks:ExportsOutputRefEksControlPlaneClusterOidcProviderNative1916483AEAED63BD}'']}]}:sub' : 'system:serviceaccount:kube-system:contiv-etcd-proxy'}
            Effect: Allow
            Principal: {Federated: '${import platform-eks:ExportsOutputRefEksControlPlaneClusterOidcProviderNative1916483AEAED63BD}'}
          Version: '2012-10-17'
      ManagedPolicyArns: ['${ContivProxyAccountPolicyD84369CD}']
    Type: AWS::IAM::Role
